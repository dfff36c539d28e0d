//! Where files land, what they keep, and what is refused.

use crate::support::*;

const HOME: &str = "/home/tester";

fn none() -> Value {
    json!({})
}

fn litter(sshd: &Sshd) -> String {
    sshd.sh("find /home /small /etc . -name '.convoi-*'")
}

/// The same calls against each back end, since a download lands by the rules of an upload.
#[test]
fn both_back_ends_follow_the_landing_table() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    let sample = "mkdir -p src/sub; echo a >src/a.txt; echo b >src/b.txt; echo h >src/.h.txt; echo c >src/sub/c.log; echo star >'src/[x]*'; mkdir folder; echo f >file";
    convoi.sh(sample);
    mcp.exec("web", sample);
    for (direction, top) in [("upload", HOME), ("download", "work")] {
        let mut copy = |from: &str, to: &str, more| {
            if direction == "upload" { mcp.upload("web", from, to, more) } else { mcp.download("web", from, to, more) }
        };
        let whole = "./.h.txt ./[x]* ./a.txt ./b.txt ./sub/c.log";
        for (from, to, look, expected) in [
            ("src/a.txt", "folder", "folder", "./a.txt"),
            ("src/a.txt", "new/deep/", "new", "./deep/a.txt"),
            ("src/a.txt", "other/deep/name", "other", "./deep/name"),
            ("src", "tree", "tree", whole),
            ("src/", "tree2/", "tree2", whole),
            ("src/*.txt", "globbed", "globbed", "./a.txt ./b.txt"),
            ("src/s*", "folders", "folders", "./sub/c.log"),
            ("src/**/*.{log,none}", "deep", "deep", "./c.log"),
            ("src/[x]*", "literal/", "literal", "./[x]*"),
        ] {
            for more in [none(), json!({"force": true}), json!({"sync": true, "delete": true})] {
                has(&copy(from, to, more), json!({"type": "transfer", "status": "completed", "failed_files": []}));
                assert_eq!(
                    sshd.sh(&format!("cd {top}/{look}; find . -type f | LC_ALL=C sort | xargs")),
                    expected,
                    "{direction} of {from} to {to}"
                );
            }
        }
        for from in ["src", "src/*.txt"] {
            fails(&copy(from, "file", json!({"force": true})), "not_a_folder", &["file"]);
        }
        fails(&copy("src/a.txt", "file/below", none()), "not_a_folder", &["file"]);
        fails(&copy("src/a.txt", "file", none()), "exists", &["file"]);
        fails(&copy("src", "folder", none()), "exists", &["a.txt"]);
        assert_eq!(sshd.sh(&format!("cd {top}; cat file; ls -A folder")), "f\na.txt", "a refusal writes nothing");
        let source_side = if direction == "upload" { "this machine" } else { "web" };
        fails(&copy("absent", "x", none()), "not_found", &["absent", source_side]);
        fails(&copy("src/*.none", "x", none()), "not_found", &["*.none", source_side]);
        sshd.sh(&format!("ln -s file {top}/link"));
        has(
            &copy("src/b.txt", "link", json!({"force": true})),
            json!({"files_copied": 1, "bytes_copied": 2, "verified": "size"}),
        );
        assert_eq!(sshd.sh(&format!("cd {top}; readlink link; cat file")), "file\nb");
    }
    has(&mcp.upload("web", "src/a.txt", "~", none()), json!({"status": "completed"}));
    assert_eq!(sshd.sh("cat /home/tester/a.txt") + &litter(sshd), "a");
}

#[test]
fn a_tree_keeps_its_modes_times_links_and_names_both_ways() {
    let lab = &mut Lab::default();
    lab.convoi.sh(r#"mkdir -p tree/empty tree/closed tree/many; cd tree
        for name in 'sp ace' "it's" '$(id)' '-rf' 'é你' "$(printf 'caf\351')" "$(printf 'new\nline')" 'back\slash' "$(printf %0255d 0)"; do echo "$name" >"./$name"; done
        for n in $(seq 400); do echo $n >many/$n; done; : >zero; echo x >closed/inner; echo x >tool
        ln -s /etc/passwd absolute; ln -s ../missing dangling; ln -s . loop; mkfifo fifo
        chmod 751 tool; chmod 400 zero; touch -d 2001-02-03 tool empty closed; chmod 500 closed"#);
    let up = lab.mcp.upload("web", "tree", "tree", json!({"verify": true}));
    has(&up, json!({"status": "completed", "files_copied": 415, "files_skipped": 1, "verified": "sha256"}));
    mentions(&up["warnings"], &["fifo"]);
    lab.convoi.sh("rm tree/fifo");
    lab.assert_same_tree("work/tree", "/home/tester/tree");
    has(
        &lab.mcp.download("web", "tree", "back", json!({"verify": true})),
        json!({"status": "completed", "verified": "sha256"}),
    );
    lab.assert_same_tree("work/tree", "work/back");
    lab.convoi.sh("chmod 700 tree/closed; echo more >tree/closed/more; chmod 500 tree/closed");
    has(
        &lab.mcp.upload("web", "tree", "tree", json!({"sync": true})),
        json!({"files_copied": 1, "files_skipped": 415}),
    );
    lab.assert_same_tree("work/tree", "/home/tester/tree");
}

#[test]
fn sizes_around_every_boundary_arrive_whole() {
    let lab = &mut Lab::distant("", "", std::time::Duration::from_millis(10));
    let (nearby, chunk, mebibyte) = (126_976, 261_120, 1 << 20);
    let sizes = [
        1,
        32_768,
        nearby,
        chunk,
        2 * chunk,
        mebibyte,
        2 * mebibyte,
        16 * chunk,
        8 * mebibyte,
        32 * mebibyte,
        128 * chunk,
    ]
    .into_iter()
    .flat_map(|size| size - 1..=size + 1);
    let sizes: String = sizes.map(|size: u64| format!(" {size}")).collect();
    lab.convoi.sh(&format!("mkdir sizes; for size in {sizes}; do head -c $size /dev/urandom >sizes/$size; done"));
    for alias in ["web", "far"] {
        has(
            &lab.mcp.upload(alias, "sizes", alias, json!({"wait": 45})),
            json!({"status": "completed", "files_copied": 33}),
        );
        has(
            &lab.mcp.download(alias, alias, alias, json!({"wait": 45})),
            json!({"status": "completed", "files_copied": 33}),
        );
        lab.sshd.sh(&format!(
            "diff -r work/sizes {HOME}/{alias}; diff -r work/sizes work/{alias}; rm -r {HOME}/{alias} work/{alias}"
        ));
    }
    for misstated in ["/proc/version", "/proc/self/mountinfo"] {
        has(&lab.mcp.download("web", misstated, "proc/", json!({"verify": true})), json!({"status": "completed"}));
    }
    lab.sshd.sh("cmp /proc/version work/proc/version; test -s work/proc/mountinfo");
}

#[test]
fn a_distant_server_gets_a_deep_tree_whole_or_one_error_for_what_holds_it() {
    let lab = &mut Lab::distant("", "", std::time::Duration::from_millis(10));
    lab.convoi.sh(
        "mkdir -p tree/a/b/c/d tree/e; seq 450 | split -l 1 - tree/a/b/; echo x >tree/a/b/c/d/x; chmod 555 tree/a/b/c",
    );
    for destination in ["tree", "missing/parents/tree"] {
        has(&lab.mcp.upload("far", "tree", destination, none()), json!({"status": "completed", "files_copied": 451}));
        lab.assert_same_tree("work/tree", &format!("/home/tester/{destination}"));
    }
    has(&lab.mcp.download("far", "tree", "back", none()), json!({"status": "completed", "files_copied": 451}));
    lab.assert_same_tree("work/tree", "work/back");
    let refused = lab.mcp.upload("far", "tree", "/usr/tree", none());
    fails(&refused, "permission_denied", &["/usr/tree"]);
    assert_eq!(refused["failed_files"].as_array().map(Vec::len), Some(1), "{refused}");
    lab.convoi.sh("chmod -R u+w tree back");
}

#[test]
fn a_large_file_goes_to_a_nearby_server_and_back_whole_even_with_one_session() {
    let lab = &mut Lab::default();
    lab.add_server("narrow", lab.sshd.listen("MaxSessions 1"), "tester", "");
    lab.convoi.sh("head -c 70000001 /dev/urandom >large; touch -d 2020-01-02 large");
    for alias in ["web", "narrow"] {
        has(&lab.mcp.upload(alias, "large", alias, json!({"wait": 45})), json!({"status": "completed"}));
        assert_eq!(
            lab.sshd.sh(&format!("cmp work/large /home/tester/{alias}; date -r /home/tester/{alias} +%Y")),
            "2020"
        );
        has(&lab.mcp.download(alias, alias, alias, json!({"wait": 45})), json!({"status": "completed"}));
        assert_eq!(lab.convoi.sh(&format!("cmp large {alias}; date -r {alias} +%Y")), "2020");
    }
}

#[test]
fn a_download_on_two_channels_never_mixes_two_files() {
    let lab = &mut Lab::default();
    // The second channel starts only once the first has the file open, and another then takes its name.
    lab.add_program(
        "swapping-sftp",
        "if [ -e ~/log ]; then until grep -q '^open.*large' ~/log; do sleep 0.01; done; mv ~/next ~/large; fi
        exec /usr/lib/openssh/sftp-server -e -l INFO 2>>~/log",
    );
    lab.add_server("swapping", lab.sshd.listen("Subsystem sftp /usr/local/bin/swapping-sftp"), "tester", "");
    lab.sshd.sh("cd /home/tester; head -c 70000000 /dev/zero | tee large | tr '\\0' n >next
        touch -d 2020-01-02 large next; chmod 444 next");
    // A busy server passes for a distant one, which gets one channel, until it has once answered quickly.
    until("a second channel has started", || {
        lab.sshd.sh("rm -f /home/tester/log work/copy");
        has(&lab.mcp.download("swapping", "large", "copy", json!({"wait": 45})), json!({"status": "completed"}));
        !lab.sshd.holds("test -e /home/tester/next")
    });
    assert_eq!(lab.convoi.sh("wc -c <copy; tr -d '\\0' <copy | wc -c"), "70000000\n0");
}

#[test]
fn sync_copies_what_differs_and_delete_spares_what_it_must() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    convoi.sh("mkdir -p site/cache site/was_file; cd site; echo 1 >same; echo 1 >edited; echo 1 >was_folder; echo 1 >cache/new; echo 1 >new.log");
    mcp.upload("web", "site/*ed*", "site", none());
    mcp.upload("web", "site/same", "site/", none());
    mcp.exec("web", "cd site; mkdir -p old/deep kept cache was_folder; touch old/deep/x kept/a.log kept/b cache/theirs was_folder/x was_file; chmod 711 .");
    convoi.sh("echo 22 >site/edited");
    let (manner, listing) = (json!({"sync": true, "delete": true, "exclude": ["*.log", "/cache/"]}), || {
        sshd.sh("cd /home/tester/site; find . | sort | xargs")
    });
    let before = listing();
    let plan = mcp.upload("web", "site", "site", with(manner.clone(), json!({"dry_run": true})));
    has(
        &plan,
        json!({"dry_run": true, "id": null, "plans": [{"files_to_copy": 2, "files_to_skip": 1, "files_to_delete": 4, "bytes_to_copy": 5}]}),
    );
    assert_eq!(listing(), before);
    has(
        &mcp.upload("web", "site", "site", manner.clone()),
        json!({"status": "completed", "files_copied": 2, "files_skipped": 1, "files_deleted": 4}),
    );
    assert_eq!(listing(), ". ./cache ./cache/theirs ./edited ./kept ./kept/a.log ./same ./was_file ./was_folder");
    assert_eq!(sshd.sh("stat -c %a /home/tester/site"), "711", "an existing destination keeps its mode");

    convoi.sh("touch -r site/same stamp; echo 2 >site/same; touch -r stamp site/same");
    has(&mcp.upload("web", "site", "site", manner.clone()), json!({"files_copied": 0}));
    has(
        &mcp.upload("web", "site", "site", with(manner, json!({"verify": true}))),
        json!({"files_copied": 1, "files_skipped": 2}),
    );

    sshd.sh("cd /home/tester/site; mkdir -m 700 secret; install -m 600 same unreadable");
    convoi.sh("mkdir -p copy/secret; touch copy/secret/precious copy/extra");
    let partial = mcp.download("web", "site", "copy", json!({"sync": true, "delete": true}));
    fails(&partial, "partial", &["2 files failed"]);
    has(
        &partial,
        json!({"status": "failed", "files_copied": 5, "files_deleted": 0, "failed_files": [{"path": "/home/tester/site/secret"}, {"error": {"code": "permission_denied"}}]}),
    );
    sshd.sh("cd /home/tester/site/secret; touch precious; chmod 744 .");
    fails(
        &mcp.download("web", "site/secret", "copy/secret", json!({"sync": true, "delete": true})),
        "permission_denied",
        &["secret"],
    );
    convoi.sh("test -e copy/secret/precious; test -e copy/extra; mkdir -p globbed/kept");
    has(
        &mcp.upload("web", "globbed/*", "site", json!({"delete": true, "exclude": ["kept/a.log"]})),
        json!({"status": "completed", "files_deleted": 0}),
    );
}

#[test]
fn only_force_or_sync_changes_what_stands_where_a_folder_goes() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    convoi.sh("mkdir -p site/private; chmod 755 site/private; touch site/private/new");
    mcp.exec("web", "mkdir -p site/private other; chmod 700 site/private; echo data >other/private");
    let mode = || sshd.sh("stat -c %a /home/tester/site/private");
    has(&mcp.upload("web", "site", "site", none()), json!({"status": "completed", "files_copied": 1}));
    assert_eq!(mode(), "700");
    has(&mcp.upload("web", "site", "site", json!({"sync": true})), json!({"status": "completed"}));
    assert_eq!(mode(), "755");

    fails(&mcp.upload("web", "site", "other", none()), "exists", &["other/private"]);
    let replaced = mcp.upload("web", "site", "other", json!({"force": true}));
    has(&replaced, json!({"status": "completed", "files_deleted": 1, "warning_codes": ["replaced_by_folder"]}));
    assert!(text(&replaced["warnings"][0]).contains("/home/tester/other/private"), "{replaced}");
}

#[test]
fn a_folder_that_cannot_be_made_counts_as_the_files_that_it_holds_back() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    convoi.sh("mkdir -p tree/inner empty; touch tree/a tree/b tree/inner/c");
    for (source, files) in [("tree/a", 1), ("tree", 3), ("empty", 1)] {
        let refused = mcp.upload("web", source, "/etc/passwd/x/y", none());
        fails(&refused, "not_a_folder", &["/etc/passwd"]);
        has(&refused, json!({"files_failed": files}));
        assert_eq!(refused["warning_codes"] == json!(["more_failures"]), files > 1, "{refused}");
    }
    let plan = mcp.upload("web", "tree", "/etc/passwd/x/y", json!({"dry_run": true}));
    has(&plan, json!({"plans": [{"error": {"code": "not_a_folder"}}]}));
}

#[test]
fn each_obstacle_has_its_own_error_and_leaves_no_litter() {
    let lab = &mut Lab::new("[limits]\ntree_depth = 3", "");
    lab.add_server("bare", lab.sshd.listen("Subsystem other /bin/true"), "tester", "shell = 'none'");
    lab.add_server("broken", lab.sshd.listen("Subsystem sftp /missing/sftp-server"), "tester", "shell = 'none'");
    lab.add_server(
        "guarded",
        lab.sshd.port,
        "tester",
        "readonly = true\n[policy.servers]\nweb.separate = true\nbare.separate = true\nbroken.separate = true",
    );
    let Lab { mcp, sshd, convoi, .. } = lab;
    convoi.sh("head -c 3000000 /dev/urandom >big; head -c 200000 big >small; mkdir -p a/b/c/d/e x y; touch a/top x/same y/same");
    mcp.exec("web", "echo old >/small/file; head -c 900000 /dev/zero >/small/filler");
    for name in ["big", "small"] {
        fails(&mcp.upload("web", name, "/small/file", json!({"force": true})), "disk_full", &["/small/file", "web"]);
        fails(&mcp.upload("web", name, "/etc/file", none()), "permission_denied", &["/etc/file", "web"]);
    }
    assert_eq!(sshd.sh("cat /small/file"), "old");
    fails(&mcp.download("web", "/etc/shadow", "x", none()), "permission_denied", &["/etc/shadow", "web"]);
    fails(&mcp.download("web", "/dev/zero", "x", none()), "not_a_file", &["/dev/zero"]);
    fails(&mcp.upload("bare", "small", "x", none()), "sftp_unavailable", &["bare"]);
    fails(&mcp.upload("broken", "small", "x", none()), "sftp_unavailable", &["broken", "127"]);
    fails(&mcp.upload("web", "a", "a", none()), "partial", &["more than 3 folders deep"]);
    fails(&mcp.upload("web", "?/same", "flat", none()), "bad_argument", &["flat/same"]);
    fails(&mcp.upload("guarded", "small", "x", none()), "denied", &["read-only"]);
    fails(&mcp.exec_with("guarded", "true", json!({"force": true, "skip_policy": true})), "denied", &["read-only"]);
    has(&mcp.download("guarded", "/etc/passwd", "x", none()), json!({"status": "completed"}));
    assert_eq!(litter(sshd), "");
}

#[test]
fn an_agent_stays_inside_its_roots_and_the_operator_does_not_have_to() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    convoi.sh("ln -s .. up; echo key >../home/.ssh/id; echo note >../home/note");
    for local in ["../id", "up/id", "/etc/passwd", "~/note", "missing/../../id"] {
        fails(&mcp.upload("web", local, "x", none()), "denied", &["outside"]);
        fails(&mcp.download("web", "/etc/passwd", local, json!({"force": true})), "denied", &["outside"]);
    }
    fails(&mcp.upload("web", "u*/id", "x", none()), "denied", &["outside"]);
    convoi.sh("ln -s later/../../home dangling");
    fails(&mcp.download("web", "/etc/passwd", "dangling/x", none()), "denied", &["outside"]);
    assert!(convoi.cli(&["cp", "../home/note", "web:"]).status.success());
    convoi.add_config("[local]\nroots = ['.']");
    for closed in ["../config.toml", "../data/queue/db", "~/.ssh/id"] {
        fails(&mcp.upload("web", closed, "x", none()), "denied", &["closed to agents"]);
    }
    has(
        &mcp.upload("web", "~", "home", none()),
        json!({"files_copied": 1, "error": {"code": "partial"}, "failed_files": [{"error": {"code": "denied"}}]}),
    );
}

#[test]
fn an_agent_cannot_put_a_link_on_the_way_to_what_is_closed_to_it() {
    let Lab { mcp, convoi, .. } = &mut Lab::new("[local]\nroots = ['home', 'work']", "");
    convoi.sh("cd ../home; mv .ssh real; ln -s real .ssh");
    mcp.exec("web", "mkdir -p bait tree/z; ln -s /tmp bait/.ssh; head -c 100000 /dev/zero >tree/z/late; head -c 300000 /dev/zero >tree/z/later");
    fails(&mcp.download("web", "bait", "~", json!({"force": true})), "denied", &[".ssh"]);
    let slow = mcp.download("web", "tree", "tree", json!({"limit_rate": 100_000, "wait": 0}));
    until("the folder is made", || convoi.path("work/tree/z").exists());
    convoi.sh("mkdir ../outside; mv tree/z moved; ln -s ../../outside tree/z");
    has(&mcp.ended(text(&slow["id"])), json!({"status": "failed"}));
    assert_eq!(convoi.sh("readlink ../home/.ssh; ls -A ../outside"), "real");
}

#[test]
fn sudo_writes_where_only_root_may_and_a_replaced_file_keeps_its_owner() {
    let Lab { mcp, sshd, convoi, .. } = &mut Lab::default();
    convoi.sh("echo new >conf; chmod 640 conf");
    sshd.sh("echo old >/etc/app.conf; chown nobody:nogroup /etc/app.conf; echo old >/home/tester/theirs; install -m 4755 /bin/true /home/tester/setuid");
    has(
        &mcp.upload("web", "conf", "/etc/app.conf", json!({"sudo": true, "force": true, "verify": true})),
        json!({"verified": "sha256", "warnings": null}),
    );
    assert_eq!(sshd.sh("cat /etc/app.conf; stat -c '%U:%G %a' /etc/app.conf"), "new\nnobody:nogroup 640");
    mentions(&mcp.upload("web", "conf", "theirs", json!({"force": true}))["warnings"], &["owner"]);
    mcp.download("web", "setuid", ".", none());
    assert_eq!(convoi.sh("stat -c %a setuid"), "755");
}

#[test]
fn one_source_reaches_many_servers_and_many_land_apart() {
    let lab = &mut Lab::new("", "MaxSessions 1");
    ["one", "two"].into_iter().for_each(|name| lab.add_account(name, "/bin/sh", "groups = ['pair']"));
    lab.mcp.exec(
        "web",
        "mkdir release; head -c 20000000 /dev/urandom >release/app; for n in $(seq 100); do echo $n >release/$n; done",
    );
    let spread = lab.mcp.upload(
        "group:pair",
        "release",
        "current",
        json!({"direction": "server_to_server", "source_alias": "web", "verify": true}),
    );
    has(&spread, json!({"status": "completed", "total": 2, "groups": [{"aliases": ["one", "two"]}]}));
    lab.assert_same_tree("/home/tester/release", "/home/two/current");
    assert_eq!(lab.convoi.sh("find ../data -size +10M; ls"), "");
    has(&lab.mcp.download("group:pair", "current/7", "gathered", none()), json!({"status": "completed"}));
    assert_eq!(lab.convoi.sh("cat gathered/one/7 gathered/two/7"), "7\n7");
    let files = json!([{"local": "gathered/one/7", "remote": "a"}, {"local": "absent", "remote": "b"}, {"local": "gathered", "remote": "c"}]);
    let several = lab.mcp.call("task_transfer_multi", json!({"alias": "web", "direction": "upload", "files": files}));
    has(
        &several,
        json!({"files_copied": 3, "error": {"code": "partial"}, "failed_files": [{"error": {"code": "not_found"}}]}),
    );
}

#[test]
fn an_sftp_only_account_is_verified_by_reading_back() {
    let lab = &mut Lab::default();
    lab.sshd.sh("mkdir /jail; install -d -o tester /jail/drop");
    lab.convoi.sh("head -c 1000000 /dev/urandom >file; echo small >note");
    for (alias, flags) in [("jailed", ""), ("stingy", "-P setstat,fsetstat")] {
        lab.add_server(
            alias,
            lab.sshd.listen(&format!("ChrootDirectory /jail\nForceCommand internal-sftp {flags}")),
            "tester",
            "",
        );
        let job = lab.mcp.upload(alias, "*", &format!("/drop/{alias}"), json!({"verify": true}));
        has(&job, json!({"status": "completed", "files_copied": 2, "verified": "read_back"}));
        assert_eq!(job["warnings"].to_string().contains("times could not be set"), alias == "stingy");
        lab.sshd.sh(&format!("diff -r work /jail/drop/{alias}"));
        fails(&lab.mcp.exec(alias, "true"), "sftp_only", &[alias]);
    }
}

/// A real sftp-server whose input and output pass through a substitution that keeps their length.
fn altered_server(lab: &Lab, alias: &str, incoming: &str, outgoing: &str) {
    let filter = |change: &str| format!("perl -e 'while (sysread STDIN, $_, 1e6) {{ {change}; syswrite STDOUT, $_ }}'");
    let script = format!("{} | /usr/lib/openssh/sftp-server | {}", filter(incoming), filter(outgoing));
    lab.sshd.sh(&format!("cat >/opt/{alias} <<'END'\n{script}\nEND"));
    lab.add_server(alias, lab.sshd.listen(&format!("Subsystem sftp sh /opt/{alias}")), "tester", "");
}

#[test]
fn a_listing_cannot_make_a_download_write_outside_its_destination() {
    let lab = &mut Lab::default();
    altered_server(lab, "liar", "", "s,UPPevil,../evil,g; s,ABSevil,/./evil,g; s,twinB,twinA,g");
    lab.mcp.exec("web", "mkdir up abs twins twins/twinB nested nested/link; touch up/UPPevil abs/ABSevil twins/twinB/evil nested/link/evil; ln -s ../../outside twins/twinA");
    lab.convoi.sh("mkdir -p outside in/nested; ln -s ../../outside in/nested/link");
    for folder in ["up", "abs", "twins"] {
        fails(
            &lab.mcp.download("liar", folder, &format!("in/{folder}"), json!({"force": true})),
            "unsafe_name",
            &["liar", folder],
        );
    }
    has(&lab.mcp.download("web", "nested", "in/nested", json!({"force": true})), json!({"status": "completed"}));
    assert_eq!(lab.convoi.sh("find . -name '*evil'"), "./in/nested/link/evil");
}

#[test]
fn corruption_fails_and_a_replacement_that_is_not_atomic_warns() {
    let lab = &mut Lab::default();
    altered_server(lab, "corrupting", "s,precious,worthles,", "");
    altered_server(lab, "ancient", "", "s,posix-rename,posix-absent,; s,limits\\@,absent\\@,");
    lab.convoi.sh("echo precious >file; head -c 300000 /dev/urandom >large");
    lab.mcp.exec("web", "echo old >file");
    fails(
        &lab.mcp.upload("corrupting", "file", "file", json!({"force": true, "verify": true})),
        "verify_failed",
        &["/home/tester/file"],
    );
    assert_eq!(lab.sshd.sh("cat /home/tester/file"), "old");
    mentions(&lab.mcp.upload("ancient", "large", "file", json!({"force": true}))["warnings"], &["atomically"]);
    assert_eq!(lab.sshd.sh("cmp work/large /home/tester/file") + &litter(&lab.sshd), "");
}

#[test]
fn a_sync_says_what_it_deleted() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    convoi.sh("mkdir empty");
    mcp.exec("web", "mkdir site; cd site; touch 1 2 3 4 5");
    let synced = mcp.upload("web", "empty", "site", json!({"sync": true, "delete": true}));
    mentions(&synced["message"], &["5 files deleted"]);
}
