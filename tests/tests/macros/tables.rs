//! The checks on tables that are too large to write out.

use workflow_core::__private::{
    Codec, Shape, StepInfo, Table, TypeInfo, ValueInfo, any_schema, check_table, generic_name,
};

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn event(number: usize) -> Shape {
    let (key, name) = (number as u64, format!("E{number}").leak());
    let info = TypeInfo {
        key,
        name,
        aliases: &[],
        args: &[],
        doc: "",
        schema: any_schema,
        answer_schema: any_schema,
    };
    Shape::Event(leak(info), Codec::of::<()>())
}

fn list(number: usize) -> Shape {
    Shape::List(leak(event(number)))
}

/// Checks a chain in which step `i` gives `link(i).0`, and the next step takes `link(i).1`.
fn check_chain(links: usize, link: impl Fn(usize) -> (Shape, Shape)) -> Vec<String> {
    let step = |index: usize| StepInfo {
        name: format!("s{index}").leak(),
        params: leak([if index == 0 { Shape::Start } else { link(index - 1).1 }]),
        returns: if index == links { Shape::Stop } else { link(index).0 },
        ..StepInfo::DEFAULT
    };
    let value = ValueInfo { name: "u8", codec: Codec::of::<u8>(), schema: any_schema };
    let table = leak(Table {
        name: "Chain",
        doc: "",
        steps: (0..=links).map(step).collect::<Vec<_>>().leak(),
        input: value,
        output: value,
        state: None,
        ignored: &[],
        publishes: &[],
        asks: &[],
        children: &[],
    });
    std::thread::Builder::new().stack_size(64 << 20).spawn(|| check_table(table)).unwrap().join().unwrap()
}

#[test]
fn one_fault_is_found_among_thousands_of_steps() {
    let faults = check_chain(5_000, |i| (event(i), if i == 4_321 { list(i) } else { event(i) }));
    assert_eq!(faults.len(), 1);
    assert!(
        faults[0].starts_with("join without a batch: step `s4322` takes a list of `E4321`"),
        "{faults:?}"
    );
}

#[test]
fn many_batches_in_a_row_or_within_each_other_are_accepted() {
    assert_eq!(check_chain(500, |i| (list(i), list(i))), [""; 0]);
    for depth in [100, 200] {
        let nested = |i| if i < depth { (list(i), event(i)) } else { (event(i), list(i)) };
        assert_eq!(check_chain(2 * depth, nested), [""; 0]);
    }
}

#[test]
fn one_join_too_many_is_found_down_to_the_126th_list() {
    let faults = |depth| {
        check_chain(2 * depth + 1, |i| if i < depth { (list(i), event(i)) } else { (event(i), list(i)) })
    };
    let found = faults(126);
    assert!(found.len() == 1 && found[0].starts_with("join without a batch: step `s253`"), "{found:?}");
    assert_eq!(faults(127), [""; 0]);
}

#[test]
fn the_limits_are_stated() {
    assert_eq!(check_chain(300, |i| (event(i), event(i + 1_000))).len(), 128);
    assert_eq!(check_chain(5_460, |i| (event(i), event(i))), [""; 0]);
    for links in [5_461, 100_000] {
        assert!(check_chain(links, |i| (event(i), event(i)))[0].contains("too large to check"));
    }
}

#[test]
fn a_workflow_has_8192_events_and_16384_mentions() {
    // The first link gives more events beside its own. `StartEvent` counts too.
    let fits = |more: Vec<Shape>| {
        let more = Shape::All(more.leak());
        let faults = check_chain(1, |i| (Shape::All(leak([event(i), more])), event(i)));
        !faults.iter().any(|fault| fault.contains("too large to check"))
    };
    let distinct = |events: usize| (1..events - 1).map(event).collect();
    assert!(fits(distinct(8_192)) && !fits(distinct(8_193)));
    let repeated = |mentions: usize| vec![event(0); mentions - 3];
    assert!(fits(repeated(16_384)) && !fits(repeated(16_385)));
}

#[test]
fn a_stored_name_has_at_most_512_bytes() {
    let Shape::Event(argument, _) = event(0) else { unreachable!() };
    let name = |bytes: usize| _ = generic_name(&"a".repeat(bytes - "<E0>".len()), &[argument]);
    name(512);
    let refusal = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| name(513))).unwrap_err();
    assert!(refusal.downcast_ref::<&str>().unwrap().contains("longer than 512 bytes"));
}
