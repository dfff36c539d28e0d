//! A webhook's endpoint on loopback, which keeps what it gets.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::SystemTime;

use super::{Value, free_port, until};

#[derive(Clone, serde::Serialize)]
pub struct Request {
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub at: SystemTime,
    pub is_accepted: bool,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    /// For the next requests, and then for all.
    next_answers: VecDeque<&'static str>,
    usual_answer: Option<&'static str>,
    is_dropped: bool,
}

pub struct Webhook {
    pub url: String,
    port: u16,
    state: Arc<Mutex<State>>,
}

fn serve(stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = lines.skip(1).filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
        reader.read_exact(&mut body).ok()?;
        let mut state = state.lock().unwrap();
        let answer = state.next_answers.pop_front().or(state.usual_answer).unwrap_or(Webhook::ACCEPT);
        let body = String::from_utf8(body).unwrap();
        state.requests.push(Request { headers, body, at: SystemTime::now(), is_accepted: answer == Webhook::ACCEPT });
        if answer != Webhook::SILENCE {
            reader.get_mut().write_all(format!("HTTP/1.1 {answer}\r\nContent-Length: 0\r\n\r\n").as_bytes()).ok()?;
        }
    }
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Webhook {
    pub const ACCEPT: &str = "200 OK";
    /// It takes the request, and never answers.
    pub const SILENCE: &str = "";

    pub fn start() -> Self {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().is_dropped) {
                let shared = shared.clone();
                thread::spawn(move || serve(&stream, &shared));
            }
        });
        Self { url: format!("http://127.0.0.1:{port}/hook"), port, state }
    }

    /// A status, which headers may follow.
    pub fn answer_always(&self, answer: &'static str) {
        self.state.lock().unwrap().usual_answer = Some(answer);
    }

    pub fn answer_next(&self, answers: &[&'static str]) {
        self.state.lock().unwrap().next_answers.extend(answers);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// All that it has accepted, as soon as there are so many.
    #[track_caller]
    pub fn accepted(&self, count: usize) -> Vec<Request> {
        let accepted = || self.requests().into_iter().filter(|request| request.is_accepted).collect::<Vec<_>>();
        until("the notices come", || accepted().len() >= count);
        accepted()
    }

    #[track_caller]
    pub fn notices(&self, count: usize) -> Value {
        self.accepted(count).iter().map(Request::json).collect()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_dropped = true;
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}
