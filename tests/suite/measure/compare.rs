//! The comparison of strategies, in process.

use std::fs;

use super::{assert_refused, command, runs, succeeded};

#[test]
fn every_sweeping_strategy_clears_a_storm_with_each_sweeper_count() {
    let runs = runs(
        "compare --keys 3000 --databases 3 --rate 500 --patience 20 --strategy sampling,scan,index \
         --sweepers 1,2",
    );
    let names: Vec<_> =
        runs.iter().map(|run| format!("{} {}", run["strategy"].as_str().unwrap(), run["sweepers"])).collect();
    assert_eq!(names, ["sampling 1", "sampling 2", "scan 3", "index 1", "index 2"]);
    for run in runs {
        assert!(
            run["due_keys"] == 3000 && run["reclaimed_percent"] == 100.0 && run["dead_bytes_end"] == 0,
            "{run}"
        );
        assert!(run["reclaim_seconds"].is_f64() && run["lag_p99_ms"].as_f64() >= Some(1.0), "{run}");
    }
}

#[test]
fn without_sweeps_or_requests_every_dead_byte_stays() {
    let run = &runs("compare --keys 1000 --strategy lazy --request-threads 0 --patience 0.05")[0];
    assert!(run["reclaimed_percent"] == 0.0 && run["dead_bytes_end"] == 48_000, "{run}");
    assert!(run["reclaim_seconds"].is_null() && run["latency_p99_ms"].is_null(), "{run}");
}

#[test]
fn the_index_leaves_no_dead_key_under_any_workload() {
    for workload in ["sparse", "churn", "skewed", "cluster4", "cluster23"] {
        let options = "--keys 1000 --rate 500 --request-threads 2 --seconds 0.2 --patience 20 \
                       --strategy index --sweepers 2";
        let run = &runs(&format!("compare --workload {workload} {options}"))[0];
        assert!(run["due_keys"].as_u64() > Some(0) && run["reclaimed_percent"] == 100.0, "{workload}: {run}");
    }
}

#[test]
fn a_trace_gives_a_table_and_a_self_contained_report_in_which_its_name_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, report) = (folder.path().join("<script>.csv"), folder.path().join("report.html"));
    fs::write(&trace, "0,a,20,100,1,set,600\n0,b,20,100,1,set,0\n1,a,20,100,1,get,0\n").unwrap();
    let mut compare = command("compare --strategy lazy,index --sweepers 1 --seconds 0.3 --patience 0.2");
    compare.arg("--trace").arg(&trace).arg("--report").arg(&report);
    let table = succeeded(compare);
    assert!(
        table.contains("2 keys") && table.contains("index × 1") && table.contains("sweep CPU"),
        "{table}"
    );
    let page = fs::read_to_string(report).unwrap();
    assert!(page.matches("<svg").count() >= 3);
    assert!(page.contains("&lt;script&gt;.csv") && !page.contains("<script") && !page.contains("src="));
}

#[test]
fn what_cannot_be_run_is_refused_before_the_first_run() {
    assert_refused("compare --sweepers 0", "--sweepers");
    assert_refused("compare --sweepers 8 --shards 4", "raise --shards");
    assert_refused("compare --seconds NaN", "expected a number");
    assert_refused("compare --keys 10 --report no/such/folder.html", "cannot write no/such/folder.html");
    assert_refused("compare --trace missing.csv", "trace missing.csv");
}
