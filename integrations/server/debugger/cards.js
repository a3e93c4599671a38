// What a run has to say right now: its open questions, the text that it streams, and how it ended.

import { get, path, post } from "./api.js";
import { clock, coalesced, fill, h, mark } from "./dom.js";
import { actionForm, editor } from "./forms.js";
import { fields } from "./json.js";

/** @import { Child } from "./dom.js" */
/** @import { RunModel } from "./model.js" */

const SHOWN_QUESTIONS = 20;
const SHOWN_TEXT = 20_000;

export class Cards {
  /** @type {Map<string, HTMLElement>} Kept between updates, so that a half-typed answer survives them. */
  forms = new Map();
  /** @type {Item | null} */
  ended = null;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    this.questions = h("div", { "aria-live": "polite" });
    this.more = h("p", { class: "hint" });
    this.outcome = h("div", { "aria-live": "polite" });
    this.speaker = h("small");
    this.text = h("p", { class: "tokens", tabindex: 0 });
    this.streamed = card("idle", "Streamed text", [h("h2", {}, "Streamed text"), this.speaker], this.text);
    this.streamed.hidden = true;
    this.node = h("div", { class: "cards" }, this.questions, this.more, this.outcome, this.streamed);
    this.refreshQuestions = coalesced(async () => {
      this.showQuestions((await get(path`handlers/${id}/questions`)).questions);
    });
  }

  /** @param {RunModel} model */
  update({ speaker, ended }) {
    // Once there is a result, the text is a click away, in its call's details.
    this.streamed.hidden = !speaker || ended?.status === "completed";
    const text = speaker?.text.slice(-SHOWN_TEXT) ?? "";
    if (speaker && text !== this.text.textContent) {
      this.speaker.textContent = speaker.name;
      this.text.textContent = text;
      this.text.scrollTop = this.text.scrollHeight;
    }
    this.text.classList.toggle("live", speaker?.status === "running");
    if (ended === this.ended) return;
    this.ended = ended;
    fill(this.outcome, ended && outcomeCard(ended));
  }

  /** @param {Question[]} questions */
  showQuestions(questions) {
    const shown = new Map(questions.slice(0, SHOWN_QUESTIONS).map((open) => [open.question_id, open]));
    for (const [id, form] of this.forms) {
      if (shown.has(id)) continue;
      form.remove();
      this.forms.delete(id);
    }
    for (const [id, question] of shown) {
      if (!this.forms.has(id)) this.forms.set(id, this.questions.appendChild(this.questionCard(question)));
    }
    const hidden = questions.length - shown.size;
    const more = hidden === 1 ? "1 more question is open." : `${hidden} more questions are open.`;
    this.more.textContent = hidden > 0 ? more : "";
  }

  /** @param {Question} question */
  questionCard({ question_id, type, value, answer_schema, step, deadline }) {
    /** @param {Json} response */
    const answer = async (response) => {
      const event = { type: "HumanResponseEvent", value: { response: response ?? null, question_id } };
      await post(path`events/${this.id}`, { event });
    };
    let form;
    if (answer_schema.type === "boolean") {
      const yes = h("button", { class: "primary" }, "Yes");
      form = actionForm([], [yes, h("button", {}, "No")], async (pressed) => {
        if (pressed) await answer(pressed === yes);
      });
    } else {
      const { node, read } = editor(answer_schema, "answer");
      form = actionForm([node], [h("button", { class: "primary" }, "Answer")], () => answer(read()));
    }
    const about = `asked by ${step}${deadline ? `, until ${clock(deadline)}` : ""}`;
    const header = [mark("waiting"), h("h2", {}, type), h("small", {}, about)];
    return card("waiting", `Question ${type}`, header, value !== null && fields(value), form);
  }
}

/** @param {Extract<Item, { kind: "ended" }>} ended */
function outcomeCard({ status, result, error }) {
  const title = status === "completed" ? "Result" : status === "failed" ? "Failed" : "Cancelled";
  const body = error ? h("p", { class: "error" }, error) : status === "completed" && fields(result);
  return card(status, title, [mark(status), h("h2", {}, title)], body);
}

/**
 * @param {string} status
 * @param {string} label
 * @param {Child[]} header
 * @param {Child[]} content
 */
function card(status, label, header, ...content) {
  const attributes = { class: "card", "data-status": status, "aria-label": label };
  return h("section", attributes, h("header", {}, ...header), ...content);
}
