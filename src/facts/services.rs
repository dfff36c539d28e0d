//! What runs under systemd, Docker and PM2, and its logs.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Fact, Probe};

/// By name, since asking for every field makes Docker measure each container's size.
const CONTAINER_FIELDS: &str = r#"{"Names":{{json .Names}},"Status":{{json .Status}},"State":{{json .State}},"Image":{{json .Image}},"Ports":{{json .Ports}}}"#;
/// Any `pm2` command would start its daemon.
const PM2_IS_UP: &str = "kill -s 0 \"$(cat \"${PM2_HOME:-$HOME/.pm2}/pm2.pid\")\"";

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Unit {
    name: String,
    status: String,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Container {
    pub name: String,
    status: String,
    state: String,
    image: String,
    pub published_ports: Vec<u16>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Pm2Process {
    pub id: u64,
    pub name: String,
    status: String,
    pub pid: Option<u64>,
    restarts: Option<u64>,
    memory_bytes: Option<u64>,
    cpu_percent: Option<f64>,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

pub fn systemd() -> Fact<Vec<Unit>> {
    fn unit(line: &str) -> Option<Unit> {
        let [name, _, _, status, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        name.ends_with(".service").then(|| Unit { name: name.to_owned(), status: status.to_owned() })
    }
    let words = "systemctl list-units --type=service --state=running,failed,activating --plain --no-legend --full";
    Fact { probe: Probe::of(words.split(' ')), parse: |output| output.lines().map(unit).collect() }
}

/// From text such as `0.0.0.0:8000-8001->80-81/tcp, 443/tcp`.
fn published(ports: &str) -> Vec<u16> {
    let range = |mapping: &str| {
        let outer = mapping.split_once("->")?.0.rsplit(':').next()?;
        let (first, last) = outer.split_once('-').unwrap_or((outer, outer));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    Vec::from_iter(ports.split(',').filter_map(range).flatten().collect::<std::collections::BTreeSet<_>>())
}

pub fn docker() -> Fact<Vec<Container>> {
    fn container(line: &str) -> Option<Container> {
        let fields: Value = serde_json::from_str(line).ok()?;
        Some(Container {
            name: text(&fields["Names"])?,
            status: text(&fields["Status"])?,
            state: text(&fields["State"])?,
            image: text(&fields["Image"])?,
            published_ports: published(fields["Ports"].as_str().unwrap_or_default()),
        })
    }
    let probe = Probe::of(["docker", "ps", "--all", "--format", CONTAINER_FIELDS]);
    Fact { probe, parse: |output| output.lines().map(container).collect() }
}

/// Only these fields: the rest holds each app's environment.
pub fn pm2() -> Fact<Vec<Pm2Process>> {
    fn app(fields: &Value) -> Option<Pm2Process> {
        Some(Pm2Process {
            id: fields["pm_id"].as_u64()?,
            name: text(&fields["name"])?,
            status: text(&fields["pm2_env"]["status"])?,
            pid: fields["pid"].as_u64().filter(|pid| *pid > 0),
            restarts: fields["pm2_env"]["restart_time"].as_u64(),
            memory_bytes: fields["monit"]["memory"].as_u64(),
            cpu_percent: fields["monit"]["cpu"].as_f64(),
        })
    }
    // Notices about versions may come first.
    let parse =
        |output: &str| serde_json::from_str::<Vec<Value>>(output.lines().last()?).ok()?.iter().map(app).collect();
    Fact { probe: Probe { is_up: Some(PM2_IS_UP), ..Probe::of(["pm2", "jlist"]) }, parse }
}

fn logs<'a>(words: impl IntoIterator<Item = &'a str>, is_up: Option<&'static str>) -> Fact<String> {
    let parse = |output: &str| Some(anstream::adapter::strip_str(output).to_string());
    Fact { probe: Probe { merges_streams: true, is_up, ..Probe::of(words) }, parse }
}

pub fn docker_logs(container: &str, lines: u64, since: Option<&str>, has_timestamps: bool) -> Fact<String> {
    let tail = format!("--tail={lines}");
    let since = since.map(|since| format!("--since={since}"));
    let options = since.as_deref().into_iter().chain(has_timestamps.then_some("--timestamps"));
    logs(["docker", "logs", &tail].into_iter().chain(options).chain(["--", container]), None)
}

/// By its id, since PM2 reads some names as patterns.
pub fn pm2_logs(app: Option<u64>, lines: u64, only_errors: bool) -> Fact<String> {
    let lines = lines.to_string();
    let app = app.map(|id| id.to_string());
    let rest = only_errors.then_some("--err").into_iter().chain(app.as_deref());
    logs(["pm2", "logs", "--nostream", "--lines", &lines].into_iter().chain(rest), Some(PM2_IS_UP))
}

#[cfg(test)]
mod tests {
    use super::super::recorded;
    use super::*;

    #[test]
    fn a_failed_unit_is_listed_with_the_running_ones() {
        let units = (systemd().parse)(&recorded("systemctl")).unwrap();
        assert!(units.contains(&Unit { name: "broken.service".into(), status: "failed".into() }));
        assert!(units.contains(&Unit { name: "systemd-journald.service".into(), status: "running".into() }));
    }

    #[test]
    fn containers_have_their_state_and_published_ports() {
        let containers = (docker().parse)(&recorded("docker-ps")).unwrap();
        let seen: Vec<_> = containers.iter().map(|it| (&it.name[..], &it.state[..], &it.published_ports[..])).collect();
        assert_eq!(seen, [("worker", "created", &[][..]), ("shop", "created", &[8080, 9000, 9001])]);
    }

    #[test]
    fn apps_have_numbers_and_a_stopped_one_has_no_pid() {
        let apps = (pm2().parse)(&recorded("pm2-jlist")).unwrap();
        let seen: Vec<_> = apps.iter().map(|app| (app.id, &app.name[..], &app.status[..], app.pid.is_some())).collect();
        assert_eq!(seen, [(0, "api", "online", true), (1, "night job", "stopped", false)]);
        assert!(apps[0].memory_bytes > Some(0));
    }

    #[test]
    fn other_output_is_no_empty_list() {
        assert_eq!((systemd().parse)("Running in chroot, ignoring command 'list-units'"), None);
        assert_eq!((docker().parse)("CONTAINER ID IMAGE"), None);
        assert_eq!((pm2().parse)(""), None);
    }
}
