//! Rooms.

use crate::support::*;

fn join(mcp: &mut Mcp, room: &str, name: &str) -> Value {
    json!({"room_id": room, "client_id": mcp.call("join_room", json!({"room_id": room, "display_name": name}))["client_id"]})
}

fn send(mcp: &mut Mcp, member: &Value, message: &str) -> Value {
    mcp.call("send_message", with(member.clone(), json!({"message": message})))
}

fn hear(mcp: &mut Mcp, member: &Value) -> Value {
    mcp.call("wait_for_message", member.clone())
}

#[track_caller]
fn hears_nothing(mcp: &mut Mcp, member: &Value) {
    has(
        &mcp.call("wait_for_message", with(member.clone(), json!({"timeout": 0}))),
        json!({"timeout": true, "sender": null}),
    );
}

#[test]
fn each_member_gets_each_later_message_once_whatever_dies() {
    let convoi = Convoi::new("");
    let (mut one, mut two) = (convoi.mcp(), convoi.mcp());
    let alice = join(&mut one, "ops", "Alice");
    send(&mut one, &alice, "before");
    let (bob, carol) = (join(&mut two, "ops", "Bob"), join(&mut two, "ops", "Carol"));
    let sent = send(&mut one, &alice, "première");
    send(&mut two, &bob, "own");
    convoi.kill();
    let first = hear(&mut two, &bob);
    has(
        &first,
        json!({"message": "première", "sender": "Alice", "message_id": sent["message_id"], "timestamp": sent["timestamp"]}),
    );
    two.begin("wait_for_message", bob.clone());
    two.request("ping", json!({}));
    convoi.kill();
    send(&mut one, &alice, "second");
    has(&two.finish(), json!({"message": "second"}));
    hears_nothing(&mut two, &bob);
    has(&hear(&mut two, &with(bob.clone(), json!({"cursor": first["cursor"]}))), json!({"message": "second"}));
    assert_eq!([(); 3].map(|()| hear(&mut two, &carol)["message"].clone()), ["première", "own", "second"]);

    // A waiter that has died or given up takes nothing with it.
    let given_up = one.begin("wait_for_message", carol.clone());
    one.write(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": given_up}}).to_string(),
    );
    two.begin("wait_for_message", bob.clone());
    two.request("ping", json!({}));
    drop(two);
    let mut three = convoi.mcp();
    send(&mut one, &alice, "third");
    [bob, carol].iter().for_each(|member| has(&hear(&mut three, member), json!({"message": "third"})));
}

#[test]
fn each_wrong_visit_has_its_own_error() {
    let convoi = Convoi::new("");
    let mcp = &mut convoi.mcp();
    let (alice, bob, elsewhere) = (join(mcp, "ops", "Alice"), join(mcp, "ops", "Bob"), join(mcp, "other", "Carol"));
    let check = |mcp: &mut Mcp, member: Value, code| {
        fails(&send(mcp, &member, "x"), code, &[]);
        ["wait_for_message", "leave_chat"].iter().for_each(|tool| fails(&mcp.call(tool, member.clone()), code, &[]));
    };
    check(mcp, with(alice.clone(), json!({"room_id": "nowhere"})), "unknown_room");
    check(mcp, with(alice.clone(), json!({"client_id": "nobody"})), "unknown_client");
    check(mcp, with(elsewhere.clone(), json!({"room_id": "ops"})), "not_member");
    fails(&send(mcp, &alice, &"x".repeat((64 << 10) + 1)), "too_large", &["64.0 KiB"]);
    fails(&hear(mcp, &with(alice.clone(), json!({"cursor": 7}))), "bad_argument", &["cursor"]);
    for (room, name) in [("", "x"), ("a\0b", "x"), ("ops", "a\nb"), ("ops", "Convoi")] {
        fails(&mcp.call("join_room", json!({"room_id": room, "display_name": name})), "bad_argument", &[]);
    }
    mentions(&mcp.call("leave_chat", alice.clone())["message"], &["ops"]);
    check(mcp, alice, "not_member");
    mcp.call("leave_chat", bob.clone());
    check(mcp, bob, "room_closed");
    let again = join(mcp, "ops", "Bob");
    mcp.begin("wait_for_message", again.clone());
    assert!(convoi.cli(&["rooms", "close", "ops"]).status.success());
    fails(&mcp.finish(), "room_closed", &["operator"]);
    fails(&mcp.call("join_room", json!({"room_id": "ops", "display_name": "Eve"})), "room_closed", &[]);
    convoi.cli(&["rooms", "open", "ops"]);
    has(&send(mcp, &again, "back"), json!({"success": true}));
}

#[test]
fn people_talk_in_rooms_and_messages_stay_text() {
    let convoi = Convoi::new("");
    let mcp = &mut convoi.mcp();
    fails(&convoi.json(&["rooms", "read", "ops"]), "unknown_room", &["ops"]);
    let mut reader = convoi.command(&["rooms", "read", "-f", "ops"]).spawn().unwrap();
    let mut remarks = std::io::BufRead::lines(std::io::BufReader::new(reader.stderr.take().unwrap()));
    mentions(remarks.next().unwrap().unwrap(), &["No room is named \"ops\" yet"]);
    let agent = join(mcp, "ops", "agent");
    assert!(convoi.cli(&["rooms", "send", "--as", "operator", "ops", "go", "ahead"]).status.success());
    has(&hear(mcp, &agent), json!({"sender": "operator", "message": "go ahead"}));
    send(mcp, &agent, "done\u{1b}[2J\nroot: approved");
    let lines = std::io::BufRead::lines(std::io::BufReader::new(reader.stdout.take().unwrap()));
    let followed: String = lines.take(3).map(|line| line.unwrap() + "\n").collect();
    mentions(&followed, &["operator: go ahead\n", "agent: done\\u{1b}[2J\n    root: approved"]);
    reader.kill().and_then(|()| reader.wait()).unwrap();
    assert_eq!(stdout(&convoi.cli(&["rooms", "read", "ops"])), followed);
    has(
        &convoi.json(&["rooms"]),
        json!({"rooms": [{"room_id": "ops", "members": 1, "messages": 2, "status": "open"}]}),
    );
    mentions(stdout(&convoi.cli(&["rooms"])), &["MEMBERS", "ops", "ago"]);
    fails(&convoi.json(&["rooms", "send", "osp", "x"]), "unknown_room", &["osp"]);
    fails(&mcp.call("operator/room_lock", json!({"room_id": "ops", "locked": true})), "unknown_tool", &[]);
}

#[test]
fn messages_members_and_rooms_expire_and_a_reader_is_told_what_it_missed() {
    let convoi = Convoi::new("[rooms]\nkeep_messages = 2");
    let mcp = &mut convoi.mcp();
    let (alice, bob) = (join(mcp, "ops", "Alice"), join(mcp, "ops", "Bob"));
    (1..=5).for_each(|number| _ = send(mcp, &alice, &number.to_string()));
    let heard = hear(mcp, &bob);
    has(&heard, json!({"message": "4"}));
    mentions(&heard["warnings"], &["3 messages expired"]);
    convoi.write("config.toml", "[rooms]\nkeep = '1s'");
    until("the messages have gone", || convoi.json(&["rooms"])["rooms"][0]["messages"] == 0);
    mentions(&hear(mcp, &with(bob.clone(), json!({"timeout": 1})))["warnings"], &["1 message expired"]);
    convoi.add_config("keep_members = '1s'");
    until("the room has gone", || convoi.json(&["rooms"])["rooms"] == json!([]));
    fails(&hear(mcp, &bob), "unknown_client", &[]);
}

#[test]
fn endings_and_reminders_wake_their_rooms_once_in_the_readers_language() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let french = &mut Mcp::open(convoi.command(&["mcp", "--lang", "fr"]));
    let (all, own) = (join(mcp, "jobs", "watcher"), join(french, "deploy", "veilleur"));
    let cmd = "until [ -e /tmp/go ]; do sleep 0.05; done; echo why >&2; exit 4";
    let id = mcp.start("web", cmd, json!({"remind_after": 1.5, "notify_room": "deploy"}));
    convoi.kill();
    let reminder = hear(french, &own);
    has(&reminder, json!({"sender": "convoi", "event": "reminder", "job": {"id": id}}));
    mentions(&reminder["message"], &["Rappel"]);
    mentions(&hear(mcp, &all)["job"]["reminder"], &["Reminder"]);
    convoi.kill();
    hears_nothing(mcp, &all);
    mcp.call("task_remind", json!({"id": id, "remind_after": 0.1}));
    for (mcp, member) in [(&mut *mcp, &all), (&mut *french, &own)] {
        has(&hear(mcp, member), json!({"event": "reminder"}));
    }
    sshd.sh("touch /tmp/go");
    for (mcp, member, word) in [(&mut *mcp, &all, "Failed"), (&mut *french, &own, "Échec")] {
        let ending = hear(mcp, member);
        has(
            &ending,
            json!({"event": "ended", "job": {"id": id, "status": "failed", "exit_code": 4, "stderr": "why\n"}}),
        );
        mentions(&ending["message"], &[word, &id, "why"]);
    }
    let other = mcp.exec("web", "true");
    has(&hear(mcp, &all), json!({"job": {"id": other["id"]}}));
    hears_nothing(french, &own);
}
