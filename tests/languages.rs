//! French and English.

use std::collections::{BTreeMap, BTreeSet};

use fluent_syntax::ast::Entry;
use regex::Regex;

use crate::support::*;

/// Each message and attribute, with its placeholders.
fn catalogue(language: &str) -> BTreeMap<String, BTreeSet<String>> {
    let resource = fluent_syntax::parser::parse(project(&format!("cat locales/{language}/*.ftl")))
        .unwrap_or_else(|(_, errors)| panic!("{errors:?}"));
    let (placeholder, mut found) =
        (Regex::new(r#"VariableReference \{ id: Identifier \{ name: "(\w+)""#).unwrap(), BTreeMap::new());
    for entry in resource.body {
        let Entry::Message(message) = entry else { continue };
        let attributes = message
            .attributes
            .iter()
            .map(|attribute| (format!("{}.{}", message.id.name, attribute.id.name), &attribute.value));
        for (key, pattern) in attributes.chain([(message.id.name.clone(), message.value.as_ref().unwrap())]) {
            let names = placeholder.captures_iter(&format!("{pattern:?}")).map(|found| found[1].to_owned()).collect();
            assert!(found.insert(key.clone(), names).is_none(), "{key} is defined twice");
        }
    }
    found
}

#[test]
fn both_catalogues_have_the_same_keys_and_placeholders() {
    let (english, french) = (catalogue("en"), catalogue("fr"));
    for key in english.keys().chain(french.keys()) {
        assert_eq!(english.get(key), french.get(key), "{key}");
        assert!(
            !key.starts_with("error-") || key.contains('.') || english.contains_key(&format!("{key}.hint")),
            "{key} has no hint"
        );
    }
}

#[test]
fn every_sentence_that_the_code_names_exists_and_gets_its_values() {
    let (english, source) = (catalogue("en"), project("find src -name '*.rs' | xargs sed -s '/^#.cfg(test)/,$d'"));
    let mut uses = 0;
    for found in Regex::new(r#"\b(fail|msg)!\(\s*"([\w-]+)""#).unwrap().captures_iter(&source) {
        let key = format!("{}{}", if &found[1] == "fail" { "error-" } else { "" }, &found[2]);
        let mut depth = 1;
        let is_inside = |c: &char| {
            depth += i32::from(*c == '(') - i32::from(*c == ')');
            depth > 0
        };
        let given: String = source[found.get(0).unwrap().end()..].chars().take_while(is_inside).collect();
        let needed = english
            .get(&key)
            .unwrap_or_else(|| panic!("{key} is in no catalogue"))
            .iter()
            .chain(["hint", "operator"].iter().filter_map(|it| english.get(&format!("{key}.{it}"))).flatten());
        needed.for_each(|name| assert!(given.contains(&format!("{name} =")), "{key} is given no {name}"));
        uses += 1;
    }
    assert!(uses > 300);
}

#[test]
fn the_dashboards_own_sentences_stand_for_known_ones_and_name_no_tool_or_flag() {
    let english = catalogue("en");
    for (key, values) in english.iter().filter_map(|(key, values)| Some((key.strip_prefix("dashboard-")?, values))) {
        let given: BTreeSet<_> =
            [key.to_owned(), format!("{key}.hint")].iter().filter_map(|key| english.get(key)).flatten().collect();
        assert!(english.contains_key(key) && values.iter().all(|value| given.contains(value)), "{key}");
    }
    let named = Regex::new(r"\b(task|file|server|schedule)_[a-z]+|wait_for_| --[a-z]").unwrap();
    for line in project("cut -s -d= -f2- locales/*/web.ftl").lines() {
        assert!(!named.is_match(line), "{line}");
    }
}

#[test]
fn two_clients_differ_in_language_and_a_stored_error_follows_its_reader() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let mut french = Mcp::open(convoi.command(&["mcp", "--lang", "fr"]));
    let job = french.exec_with("web", "sleep 99", json!({"timeout": 2}));
    fails(&job, "timeout", &["La tâche a dépassé son délai de 2 secondes"]);
    has(&job, json!({"status": "failed"}));
    convoi.kill();
    fails(&mcp.status(text(&job["id"])), "timeout", &["The job ran past its limit of 2 seconds"]);
    fails(&french.exec_with("web", "sleep 99", json!({"timeout": 1})), "timeout", &["de 1 seconde et"]);
    fails(&french.exec("web", &"x".repeat(3 << 19)), "too_large", &["1,5 Mio"]);
    let slow = french.start("web", "sleep 99", json!({"rappel": 0.1}));
    french.when(&slow, |job| job["reminder"].to_string().contains("Rappel : cette tâche tourne depuis"));
    has(&french.request("tools/list", json!({}))["result"]["tools"][0], json!({"title": "Exécuter une commande"}));
}

#[test]
fn the_language_is_the_flag_then_the_variable_the_config_and_the_locale() {
    for (flag, variable, config, locale, is_french) in [
        ("", "", "", "de_DE.UTF-8", false),
        ("", "", "", "fr_CA.UTF-8", true),
        ("", "", "en", "fr_FR", false),
        ("", "fr", "en", "C", true),
        ("en", "fr", "fr", "fr_FR", false),
        ("", "", "fr", "C", true),
    ] {
        let convoi = Convoi::new(&if config.is_empty() { String::new() } else { format!("language = '{config}'") });
        for (verb, french, english) in [("jobs", "Aucune tâche", "No jobs"), ("--help", "Utilisation :", "Usage:")] {
            let mut command = convoi.command(&[verb]);
            command
                .args(["--lang", flag].iter().filter(|_| !flag.is_empty()))
                .env("LANG", locale)
                .env("CONVOI_LANG", variable);
            mentions(stdout(&command.output().unwrap()), &[if is_french { french } else { english }]);
        }
    }
}

#[test]
fn every_verb_has_its_help_in_french() {
    let helps = Convoi::new("language = 'fr'").helps("Commandes:");
    for (verb, help) in &helps {
        assert!(
            help.contains("Utilisation :") && !help.contains(" []") && !help.contains("Print") && !help.contains("{$"),
            "{verb}: {help}"
        );
    }
    assert!(helps.len() > 20);
}
