//! Requests to other HTTP servers: webhooks, and a daemon elsewhere.

use std::error::Error as _;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

/// `None` unless it is an address of HTTP or HTTPS.
pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// It follows no redirection, which would turn a POST into a GET. For HTTPS it blocks, to read the system's authorities.
pub fn for_url(url: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("convoi/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(LONGEST_SILENCE);
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }.build()
}

/// The deepest cause, which is the telling one. Never the address, which may be a secret.
pub fn cause(error: reqwest::Error) -> String {
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
    deepest.unwrap_or_else(|| error.without_url().to_string())
}
