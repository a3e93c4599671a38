use serde_json::json;

use crate::{RAGS, ask, example, folder, stderr, stdout};

#[test]
fn each_answers_the_uptime_question_at_once() {
    for name in RAGS {
        let (answer, steps) = ask(&mut example(name), "What is the uptime guarantee?");
        assert!(answer["answer"].as_str().unwrap().contains("99.95%"), "{name}: {answer}");
        assert_eq!(
            (&answer["attempts"], &answer["sources"][0]),
            (&json!(1), &json!("examples/data/policy/sla.md"))
        );
        assert!(
            answer["confidence"].as_f64().unwrap() >= 0.75 && steps.contains("extractive"),
            "{name}: {steps}"
        );
    }
}

#[test]
fn each_admits_what_the_documents_do_not_say() {
    for (name, attempts) in RAGS.into_iter().zip([3, 1, 1, 3, 1]) {
        let (answer, _) = ask(&mut example(name), "What is the capital of France?");
        assert!(answer["answer"].as_str().unwrap().starts_with("I cannot answer"), "{name}: {answer}");
        assert_eq!(answer["attempts"], attempts, "{name}");
    }
}

#[test]
fn a_refined_query_finds_what_the_first_missed() {
    for name in ["rag", "corrective_rag"] {
        let (answer, steps) = ask(&mut example(name), "What is the uptme garantee?");
        assert!(answer["answer"].as_str().unwrap().contains("99.95%"), "{answer}");
        assert!(answer["attempts"] == 2 && steps.contains("uptime guarantee"), "{steps}");
    }
}

#[test]
fn questions_are_routed_and_general_takes_the_doubtful() {
    let cases =
        [("When do API keys expire?", "technical"), ("Are plans refundable?", "policy"), ("Why?", "general")];
    for (question, route) in cases {
        assert_eq!(ask(&mut example("routed_rag"), question).0["route"], route);
    }
    let tied = folder([("technical/a.txt", "Keys expire."), ("policy/a.txt", "Keys expire.")]);
    assert_eq!(
        ask(example("routed_rag").arg("--docs").arg(tied.path()), "Do keys expire?").0["route"],
        "general"
    );
}

#[test]
fn the_join_drops_duplicates_and_keeps_ten() {
    let file = |(dir, n)| (format!("{dir}/{n}.txt"), format!("Widget {n} is blue."));
    let root = folder((0..8).map(|n| ("a", n)).chain((4..12).map(|n| ("b", n))).map(file));
    let (answer, steps) = ask(example("parallel_rag").arg("--docs").arg(root.path()), "Is widget 11 blue?");
    assert!(steps.contains("16 found, 12 distinct, 10 kept"), "{steps}");
    assert_eq!(answer["answer"], "Widget 11 is blue.");
}

#[test]
fn citations_are_numbered_like_the_sources() {
    let text = stdout(&example("rerank_rag").arg("How long are backups kept?").output().unwrap());
    assert!(
        text.contains("for 35 days. [1]") && text.contains("[1] examples/data/technical/backups.txt"),
        "{text}"
    );
}

#[test]
fn folders_and_files_that_cannot_be_used_are_named() {
    let root =
        folder([("empty/blank.txt", &b" \n"[..]), ("mixed/bad.txt", &[1; 99]), ("mixed/ok.txt", b"Fine.")]);
    for name in ["missing", "empty"] {
        let path = root.path().join(name);
        let output = example("rag").arg("--docs").arg(&path).arg("Why?").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(path.to_str().unwrap()), "{}", stderr(&output));
    }
    let (answer, steps) = ask(example("rag").arg("--docs").arg(root.path().join("mixed")), "Why?");
    assert!(steps.contains("bad.txt") && answer["skipped"][0].as_str().unwrap().contains("bad.txt"));
}

#[test]
fn each_has_help_and_refuses_bad_usage() {
    for name in RAGS.into_iter().chain(["joke", "agent", "handoff"]) {
        assert!(
            stdout(&example(name).arg("--help").output().unwrap()).contains(&format!("--example {name} "))
        );
        let output = example(name).arg("--nope").output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains("--nope"), "{name}");
    }
    assert!(stderr(&example("rag").output().unwrap()).contains("give a question"));
    let ask = |characters| example("rag").arg("é".repeat(characters)).output().unwrap();
    assert!(ask(2_000).status.success());
    assert!(stderr(&ask(2_001)).contains("longer than 2000 characters"));
}

#[test]
fn those_that_need_a_model_say_how_to_get_one() {
    for name in ["joke", "agent", "handoff"] {
        let output = example(name).arg("hello").output().unwrap();
        assert!(output.status.code() == Some(1) && stderr(&output).contains("OPENAI_BASE_URL="), "{name}");
    }
}

#[test]
#[ignore = "slow in a debug build"]
fn slow_a_file_of_16_mebibytes_is_searched() {
    let (mut text, last) = (String::new(), "The vault code is 7391.");
    for n in 0.. {
        let sentence =
            format!("Parcel {n} left dock {} on schedule.{}", n % 97, [" ", "\n\n"][usize::from(n % 9 == 0)]);
        if text.len() + sentence.len() + last.len() > 16 << 20 {
            break;
        }
        text += &sentence;
    }
    text += &" ".repeat((16 << 20) - text.len() - last.len());
    let root = folder([("full.txt", text.clone() + last), ("over.txt", text + last + "\n")]);
    let (answer, _) = ask(example("rag").arg("--docs").arg(root.path()), "What is the vault code?");
    assert!(answer["answer"].as_str().unwrap().contains("7391"), "{answer}");
    assert!(answer["skipped"].to_string().contains("over.txt: it is larger than 16 MiB"), "{answer}");
}

#[test]
fn the_first_64_words_of_a_question_are_weighed() {
    let words = |count: u8| Vec::from_iter((0..count).map(|n| format!("w{n}"))).join(" ");
    let root = folder([("a.txt", words(64) + " arrived.")]);
    let confidence = |question: String| {
        ask(example("rerank_rag").arg("--docs").arg(root.path()), &question).0["confidence"].as_f64().unwrap()
    };
    let others = |count: u8| Vec::from_iter((0..count).map(|n| format!("z{n}"))).join(" ");
    assert_eq!(confidence(format!("{} {}", words(64), others(200))), 1.0);
    assert_eq!(confidence(format!("{} {}", others(64), words(64))), 0.0);
}
