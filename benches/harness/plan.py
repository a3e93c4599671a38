"""Every row of the table: what is measured, what it is compared with, and the target."""

from dataclasses import dataclass, replace
from typing import Literal

# "rate" is the inverse of "seconds".
Metric = Literal[
    "seconds", "rate", "p99", "bytes", "lost", "crates", "acknowledged", "client_cpu", "server_cpu"
]
Figures = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """One measurement. Rows that name the same trial share its samples."""

    contender: str
    case: str
    size: int
    cores: int | None = None


@dataclass(frozen=True)
class Row:
    """A comparison. Its limits apply to ours over theirs, or to our own figure if it stands alone."""

    label: str
    ours: Trial
    against: str = ""
    theirs: Trial | None = None
    metric: Metric = "seconds"
    at_most: float | None = None
    at_least: float | None = None

    def trials(self) -> list[Trial]:
        return [self.ours] if self.theirs is None else [self.ours, self.theirs]


LLAMA = "LlamaIndex"
LANGGRAPH = "LangGraph"
GROWTH = 1.5
MILLION = 1_000_000


def ours(case: str, size: int) -> Trial:
    return Trial("ours", case, size)


def loop() -> list[Row]:
    label, run, start = "Loop step", ours("loop", MILLION), ours("loop-start", MILLION)
    graph_flow = Trial("graph-flow", "loop", MILLION)
    return [
        Row(label, run, "graph-flow", graph_flow, at_most=1),
        Row(label, run, "tokio, two tasks", Trial("tokio", "loop", MILLION)),
        Row(label, run, "blazen", Trial("blazen", "loop", 20_000)),
        Row(label, run, LLAMA, Trial("llama", "loop", 1_000)),
        Row(label, run, LANGGRAPH, Trial("langgraph", "loop", 1_000)),
        Row(f"{label}, `start`", start, "graph-flow", graph_flow, at_most=1.1),
    ]


def fan_out() -> list[Row]:
    label, run, small = "Fan-out item", ours("fan-out", 100_000), ours("fan-out", 300)
    join_set = Trial("tokio", "fan-out", 100_000)
    return [
        Row(label, run, "`JoinSet`", join_set, at_most=1.5),
        Row(label, run, "`JoinSet`, 64 at a time", Trial("tokio", "fan-out-64", 100_000)),
        Row(label, run, "graph-flow", Trial("graph-flow", "fan-out", 100_000)),
        Row(label, ours("fan-out", 10_000), "blazen", Trial("blazen", "fan-out", 10_000)),
        # These peers slow down as a batch grows, so they get a small one.
        Row(label, small, LLAMA, Trial("llama", "fan-out", 300)),
        Row(label, small, LANGGRAPH, Trial("langgraph", "fan-out", 300)),
        Row(f"{label}, `start`", ours("fan-out-start", 100_000), "`JoinSet`", join_set),
    ]


def three_steps() -> list[Row]:
    case, label = "three-steps", "Three-step run"
    run, graph_flow = ours(case, 20_000), Trial("graph-flow", case, 20_000)
    return [
        Row(label, run, "graph-flow", graph_flow, at_most=1),
        Row(label, run, "tokio, a task for each step", Trial("tokio", case, 20_000)),
        Row(label, run, "blazen", Trial("blazen", case, 5_000)),
        Row(label, run, LLAMA, Trial("llama", case, 200)),
        Row(label, run, LANGGRAPH, Trial("langgraph", case, 200)),
        Row(f"{label}, `start`", ours("three-steps-start", 20_000), "graph-flow", graph_flow, at_most=2),
    ]


def waiting() -> list[Row]:
    label, run, llama = "Waiting run", ours("waiting", 10_000), Trial("llama", "waiting", 500)
    return [
        Row(label, run, LLAMA, llama, "bytes", at_most=0.1),
        Row(label, run, f"{LANGGRAPH}, checkpoint", Trial("langgraph", "waiting", 500), "bytes"),
        Row(label, run, "graph-flow, session", Trial("graph-flow", "waiting", 10_000), "bytes", at_most=1),
        Row(label, run, "tokio, `oneshot`", Trial("tokio", "waiting", 10_000), "bytes"),
        Row(f"{label}, `ctx.ask`", ours("waiting-in-step", 10_000), LLAMA, llama, "bytes", at_most=0.1),
    ]


def growth() -> list[Row]:
    def row(label: str, case: str, size: int, metric: Metric = "seconds") -> Row:
        tenth = ours(case, size // 10)
        return Row(f"Growth: {label}", ours(case, size), "a tenth of the size", tenth, metric, at_most=GROWTH)

    return [
        row("loop step", "loop", MILLION),
        row("fan-out item", "fan-out", 100_000),
        row("fan-out item", "fan-out", MILLION),
        row("waiting run", "waiting", 100_000, "bytes"),
        row("start of a waiting run", "waiting", 100_000),
    ]


def parallel() -> list[Row]:
    def on(cores: int, contender: str, case: str) -> Trial:
        return Trial(contender, case, 300, cores)

    label, run, blocking = "CPU-bound steps on two cores", on(2, "ours", "cpu"), on(2, "ours", "cpu-blocking")
    return [
        Row(label, run, "one core", on(1, "ours", "cpu"), "rate", at_least=1.8),
        Row(
            f"{label}, plain `fn`", blocking, "one core", on(1, "ours", "cpu-blocking"), "rate", at_least=1.8
        ),
        Row(label, run, "`JoinSet`", on(2, "tokio", "cpu"), "rate"),
    ]


def sqlite() -> list[Row]:
    one, many = Trial("ours-sqlite", "durable", 500), Trial("ours-sqlite", "durable-100", 5_000)
    bare = Trial("ours-sqlite", "bare-commit", 500)
    return [
        Row("SQLite step", one, "bare commit", bare, at_most=1.5),
        Row("SQLite step", one, "Python server", Trial("llama-server-sqlite", "durable", 100)),
        Row("SQLite steps, 100 runs at once", many, "bare commits", bare, "rate", at_least=1),
    ]


def chat() -> list[Row]:
    def turn(label: str, contender: str, case: str) -> Row:
        long, short = Trial(contender, case, 5_000), Trial(contender, case, 500)
        return Row(f"Chat turn on {label}", long, "a tenth of the messages", short, at_most=GROWTH)

    def stored(store: str, contender: str) -> list[Row]:
        label = f"Stored for an agent's turn on {store}"
        trials = [
            (label, Trial(contender, "agent", 30)),
            (label, Trial(contender, "agent", 300)),
            (label, Trial(contender, "agent", 2_000)),
            (f"{label}, streamed by the word", Trial(contender, "agent-streaming", 300)),
        ]
        # Four times the turn's 800 bytes of text, and 2 KiB.
        return [Row(name, trial, metric="bytes", at_most=4 * 800 + 2048) for name, trial in trials]

    return [
        turn("SQLite, `Vec`", "ours-sqlite", "chat"),
        turn("SQLite, `AppendList`", "ours-sqlite", "chat-append-list"),
        turn("PostgreSQL, `Vec`", "ours-postgres", "chat"),
        turn("PostgreSQL, `AppendList`", "ours-postgres", "chat-append-list"),
        *stored("SQLite", "ours-sqlite"),
        *stored("PostgreSQL", "ours-postgres"),
    ]


def postgres() -> list[Row]:
    def us(case: str, size: int) -> Trial:
        return Trial("ours-postgres", f"pg-{case}", size)

    def row(label: str, case: str, size: int, metric: Metric = "seconds") -> Row:
        return Row(f"PostgreSQL {label}", us(case, size), "DBOS", Trial("dbos", f"pg-{case}", size), metric)

    step, alone, event = us("step", 1_000), us("processes-1", 4_000), us("event", 40)
    elsewhere = us("event-elsewhere", 40)
    return [
        Row("PostgreSQL step", step, "bare `INSERT`", us("insert", 1_000), at_most=1.5),
        replace(row("step", "step", 1_000), at_most=0.6),
        replace(row("steps, 100 runs at once", "steps-100", 5_000, "rate"), at_least=3),
        replace(row("three-step runs, 32 at once", "runs-32", 800, "rate"), at_least=3),
        replace(row("event to result", "event", 40), at_most=1),
        replace(row("event from another process to result", "event-elsewhere", 40), at_most=1),
        Row("PostgreSQL command from another process", elsewhere, "from the owner", event, "acknowledged", 3),
        replace(row("WAL for a step", "wal", 1_000, "bytes"), at_most=1),
        Row("PostgreSQL three-step runs, two processes", us("processes-2", 4_000), "one", alone, "rate"),
        Row("PostgreSQL three-step runs, four processes", us("processes-4", 4_000), "one", alone, "rate"),
        Row("PostgreSQL three-step run, CPU of the server", alone, metric="server_cpu"),
        Row("PostgreSQL three-step run, CPU of the program", alone, metric="client_cpu"),
        Row("PostgreSQL three-step run, WAL", alone, metric="bytes"),
    ]


def http() -> list[Row]:
    def rows(store: str, suffix: str, at_least: float | None) -> list[Row]:
        us, them = Trial(f"ours-server{suffix}", "http", 2_000), Trial(f"llama-server{suffix}", "http", 2_000)
        return [
            Row(f"HTTP runs{store}", us, "Python server", them, "rate", at_least=at_least),
            Row(f"HTTP p99 latency{store}", us, "Python server", them, "p99"),
        ]

    return [
        *rows("", "", at_least=30),
        *rows(", SQLite", "-sqlite", at_least=None),
        Row("Events lost on open streams", Trial("ours-server", "streams", 1_000), metric="lost", at_most=0),
    ]


def parked(store: str, contender: str) -> list[Row]:
    def on(case: str, size: int = MILLION) -> Trial:
        return Trial(contender, case, size)

    def commands(label: str, case: str) -> Row:
        return Row(f"{store}: {label}", on(f"{case}:other"), "the owner", on(f"{case}:owner"), at_most=3)

    def search(label: str, name: str) -> Row:
        return Row(f"{store}: {label}", on(f"search:{name}"), "1,000 runs", on(f"search:{name}", 1_000))

    full, empty = on("start-up"), on("start-up", 0)
    return [
        Row(f"{store}: start-up time", full, "an empty store", empty, at_most=1.5),
        Row(f"{store}: memory after start-up", full, "an empty store", empty, "bytes", at_most=1.5),
        Row(f"{store}: latest of 20 timers", on("timers"), at_most=1),
        commands("command through another replica", "commands"),
        commands("the same after a pause", "rare-commands"),
        search("search for due runs", "due"),
        search("list by a rare id prefix", "rare-prefix"),
        search("list by the older half's prefix", "common-prefix"),
        search("list those that ask", "asking"),
        search("list by a status that none has", "status"),
        search("list by a time that none has", "time"),
    ]


def compile_time() -> list[Row]:
    label, fifty = "`cargo check`", Trial("check", "macro", 50)
    return [
        Row(label, fifty, "no macro, serde", Trial("check", "serde", 50), at_most=1.5),
        Row(label, fifty, "no macro, serde and schemars", Trial("check", "schemars", 50)),
        Row(label, Trial("check", "macro", 500), "a tenth of the size", fifty, at_most=12),
    ]


def release_build() -> list[Row]:
    label = "Release build of core and the engine"
    return [
        Row(label, Trial("build", "ours", 1), at_most=60),
        Row(label, Trial("build", "ours", 1), "tokio, all features", Trial("build", "tokio", 1)),
    ]


def crates() -> list[Row]:
    label, core = "Crates built", Trial("tree", "workflow-core", 1)
    return [
        Row(label, core, metric="crates", at_most=35),
        Row(label, core, "graph-flow", Trial("tree", "graph-flow", 1), "crates"),
        Row(label, core, "blazen-core", Trial("tree", "blazen-core", 1), "crates"),
    ]


WORKLOADS = {
    "loop": loop(),
    "fan-out": fan_out(),
    "three-steps": three_steps(),
    "waiting": waiting(),
    "growth": growth(),
    "parallel": parallel(),
    "sqlite": sqlite(),
    "chat": chat(),
    "postgres": postgres(),
    "http": http(),
    "parked-sqlite": parked("SQLite", "parked-sqlite"),
    "parked-postgres": parked("PostgreSQL", "parked-postgres"),
    "compile": compile_time(),
    "build": release_build(),
    "crates": crates(),
}


def shrunk(row: Row) -> Row:
    """The row at a size that only shows whether it works."""

    def shrink(trial: Trial) -> Trial:
        if trial.contender.startswith("parked"):
            return replace(trial, size=min(trial.size, 1_000))
        if trial.contender == "check":
            return replace(trial, size=trial.size // 10)
        if trial.case in ("durable-100", "pg-steps-100"):
            return replace(trial, size=100)
        return replace(trial, size=min(trial.size, max(20, trial.size // 100)))

    return replace(row, ours=shrink(row.ours), theirs=row.theirs and shrink(row.theirs))


def without(rows: list[Row], contenders: set[str]) -> list[Row]:
    """Drop the comparisons with these contenders, but keep each of our own figures."""
    kept: list[Row] = []
    for row in rows:
        if row.theirs is None or row.theirs.contender not in contenders:
            kept.append(row)
        elif not any((other.ours, other.metric) == (row.ours, row.metric) for other in kept):
            kept.append(Row(row.label, row.ours, metric=row.metric))
    return kept
