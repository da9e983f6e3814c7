//! What the plans of generated workloads and of traces promise.

use clap::{Args, Command, FromArgMatches, ValueEnum};

use super::plan::KeyNames;
use super::*;
use crate::fuzzing;

pub(in crate::measure) fn plan(arguments: &str) -> Result<Plan> {
    let command = WorkloadOptions::augment_args(Command::new("plan").no_binary_name(true));
    let options = WorkloadOptions::from_arg_matches(&command.try_get_matches_from(arguments.split(' '))?)?;
    options.plan("k", &|name| name.ends_with(b"0"))
}

fn plan_of_trace(text: impl AsRef<[u8]>, arguments: &str) -> Result<Plan> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    plan(&format!("--trace {} {arguments}", file.path().display()))
}

fn falling_due(plan: &Plan) -> usize {
    let due = |action| matches!(action, Action::Set { deadline_ms: Some(ms), .. } if ms <= plan.horizon_ms);
    plan.preload.iter().filter(|request| due(request.action)).count()
}

#[test]
fn the_seed_alone_decides_a_workload() {
    for workload in Workload::value_variants() {
        let name = workload.to_possible_value().unwrap().get_name().to_owned();
        let seeded = |seed| plan(&format!("--workload {name} --keys 500 --rate 50 --seed {seed}")).unwrap();
        assert_eq!(seeded(1), seeded(1), "{name}");
        assert_ne!(seeded(1).requests, seeded(2).requests, "{name}");
        assert!(falling_due(&seeded(1)) > 0, "{name}");
    }
}

#[test]
fn each_workload_makes_its_share_of_keys_due() {
    for (name, due) in [("storm", 1000), ("sparse", 10), ("skewed", 100), ("churn", 151), ("cluster15", 1000)]
    {
        assert_eq!(
            falling_due(&plan(&format!("--workload {name} --keys 1000 --rate 100")).unwrap()),
            due,
            "{name}"
        );
    }
}

#[test]
fn names_too_short_for_their_numbers_grow_and_stay_distinct() {
    let names = KeyNames::new("k:", vec![1; 101]);
    assert_eq!(names.name(0, &mut Vec::new()), b"k:000");
    assert_eq!(names.name(100, &mut Vec::new()), b"k:100");
}

#[test]
fn a_trace_s_conditional_operations_follow_the_key_s_life() {
    let text = "10,a,9,5,1,set,2\n11,a,9,6,1,add,2\n11,a,9,7,1,incr,0\n13,a,9,8,1,cas,1\n14,a,9,9,1,add,0\n\
                15,a,9,0,1,delete,0\n";
    let plan = plan_of_trace(text, "--speed 10").unwrap();
    let set = |value_bytes, deadline_ms| Action::Set { value_bytes, deadline_ms };
    let played: Vec<_> =
        plan.requests.iter().map(|request| (request.at.as_millis(), request.action)).collect();
    let expected = [
        (0, set(5, Some(200))),
        (100, Action::Get),
        (150, set(7, Some(200))),
        (300, Action::Get),
        (400, set(9, None)),
        (500, Action::Delete),
    ];
    assert_eq!(played, expected);
}

#[test]
fn a_trace_s_time_is_fitted_so_that_its_keys_die() {
    let plan = plan_of_trace("0,a,9,5,1,set,86400\r\n\r\n", "--seconds 2").unwrap();
    assert_eq!(plan.requests[0].action, Action::Set { value_bytes: 5, deadline_ms: Some(2000) });
}

#[test]
fn a_bad_trace_is_refused_with_its_line_and_cause() {
    for (text, cause) in [
        ("", "holds no requests"),
        ("time,key,ks,vs,client,op,ttl\n", "line 1 (a trace has no header): the timestamp is \"time\""),
        ("0,a,1,1,1,get,0\n0;a;1;1;1;get;0\n", "line 2: expected 7 fields"),
        ("0,a,1,1,1,touch\x1b,0\n", "the operation \"touch\\x1b\""),
        ("0,a,1,99999999,1,set,1\n", "the value size is \"99999999\""),
        ("0,a,1,1,1,set,-1\n", "the TTL is \"-1\""),
        ("0,,1,1,1,get,0\n", "the key is empty"),
        ("0,a,1,1,1,get,0\n4000000000,a,1,1,1,get,0\n", "raise --speed"),
    ] {
        let message = format!("{:#}", plan_of_trace(text, "--speed 1").unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_workload_too_large_to_hold_is_refused() {
    assert!(plan("--rate 10000000 --patience 100").unwrap_err().to_string().contains("lower --rate"));
    let huge: String = (0..1100).map(|key| format!("0,{key},9,16000000,1,set,1\n")).collect();
    assert!(format!("{:#}", plan_of_trace(&huge, "--seed 1").unwrap_err()).contains("the limit is 16 GiB"));
}

#[test]
fn a_damaged_trace_is_refused_in_plain_text_or_gives_a_sound_plan() {
    let mut planned = 0;
    for mut rng in fuzzing::rounds(1500) {
        let mut text = Vec::from("5,a,9,5,1,set,2\n5,b,1,6,1,add,0\n7,a,9,7,2,incr,0\n6,b,9,0,1,delete,9\n");
        fuzzing::mutate(&mut text, &mut rng);
        let options =
            ["--seed 1", "--speed 0.001", "--speed 1e9", "--seconds 0.01", "--seconds 1800 --rate 1"];
        match plan_of_trace(&text, options[rng.usize(..options.len())]) {
            Err(error) => assert!(!format!("{error:#}").contains(char::is_control), "{error:#}"),
            Ok(plan) => {
                planned += 1;
                assert!(plan.requests.is_sorted_by_key(|request| request.at));
                for request in &plan.requests {
                    assert!(request.at.as_millis() <= u128::from(plan.horizon_ms) + 1);
                    assert!(plan.names.name(request.key, &mut Vec::new()).starts_with(b"k"));
                }
            }
        }
    }
    assert!(planned > 0, "the damage leaves no trace whole");
}
