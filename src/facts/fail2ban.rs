//! fail2ban's jails.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Fact, Probe};

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Status {
    jails: Option<Vec<String>>,
    currently_failed: Option<u64>,
    total_failed: Option<u64>,
    currently_banned: Option<u64>,
    total_banned: Option<u64>,
    banned_ips: Option<Vec<String>>,
}

fn parse(output: &str) -> Option<Status> {
    let field = |name: &str| output.lines().find_map(|line| Some(line.split_once(&format!("- {name}:"))?.1.trim()));
    let number = |name| field(name)?.parse().ok();
    let list = |name, separator| Some(field(name)?.split_terminator(separator).map(str::to_owned).collect());
    let status = Status {
        jails: list("Jail list", ", "),
        currently_failed: number("Currently failed"),
        total_failed: number("Total failed"),
        currently_banned: number("Currently banned"),
        total_banned: number("Total banned"),
        banned_ips: list("Banned IP list", " "),
    };
    Some(status).filter(|status| *status != Status::default())
}

/// The client reads no option after its command, so a jail's name stays a name.
pub fn fact(jail: Option<&str>) -> Fact<Status> {
    Fact { probe: Probe::of(["fail2ban-client", "status"].into_iter().chain(jail)), parse }
}

#[cfg(test)]
mod tests {
    use super::super::recorded;
    use super::*;

    #[test]
    fn the_jails_and_one_jails_bans_are_read() {
        assert_eq!(parse(&recorded("fail2ban-status")).unwrap().jails.unwrap(), ["nginx-http-auth", "sshd"]);
        let jail = parse(&recorded("fail2ban-jail")).unwrap();
        assert_eq!((jail.currently_failed, jail.currently_banned, jail.total_banned), (Some(0), Some(2), Some(2)));
        assert_eq!(jail.banned_ips.unwrap(), ["192.0.2.7", "2001:db8::7"]);
        assert_eq!(parse("Usage: fail2ban-client"), None);
    }
}
