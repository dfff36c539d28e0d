//! A TCP forwarder on loopback that can delay, hold and cut connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::free_port;

#[derive(Clone, Copy)]
pub enum Way {
    Up,
    Down,
}

struct Connection {
    ends: [TcpStream; 2],
    held: Mutex<[bool; 2]>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    connections: Mutex<Vec<Arc<Connection>>>,
    refusing: AtomicBool,
    dropped: AtomicBool,
    carried: AtomicU64,
    /// In each direction of each connection. 0 is no limit.
    bytes_per_second: AtomicU64,
    /// The count of carried bytes at which everything is cut, and whether the relay then refuses.
    fuse: Mutex<Option<(u64, bool)>>,
}

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

impl Connection {
    fn hold(&self, change: impl FnOnce(&mut [bool; 2])) {
        change(&mut self.held.lock().unwrap());
        self.released.notify_all();
    }
}

impl State {
    fn cut(&self) {
        for connection in self.connections.lock().unwrap().drain(..) {
            connection.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
            connection.hold(|held| *held = [false; 2]);
        }
    }

    fn carry(self: Arc<Self>, connection: Arc<Connection>, way: usize, delay: Duration) {
        let (sender, queue) = mpsc::sync_channel::<(Instant, Vec<u8>)>(2048);
        let reading = connection.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; 256 << 10];
            while let Ok(length @ 1..) = (&reading.ends[way]).read(&mut buffer) {
                drop(sender.send((Instant::now() + delay, buffer[..length].to_vec())));
            }
        });
        let await_release = || drop(connection.released.wait_while(connection.held.lock().unwrap(), |held| held[way]));
        let mut free_at = Instant::now();
        for (due, bytes) in queue {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            await_release();
            if let rate @ 1.. = self.bytes_per_second.load(SeqCst) {
                free_at = free_at.max(due) + Duration::from_secs_f64(bytes.len() as f64 / rate as f64);
                thread::sleep(free_at.saturating_duration_since(Instant::now()));
            }
            let carried = self.carried.fetch_add(bytes.len() as u64, SeqCst);
            if let Some((_, refuse)) = self.fuse.lock().unwrap().take_if(|(at, _)| carried >= *at) {
                self.refusing.store(refuse, SeqCst);
                self.cut();
            }
            drop((&connection.ends[1 - way]).write_all(&bytes));
        }
        await_release();
        drop(connection.ends[1 - way].shutdown(Shutdown::Write));
    }
}

impl Relay {
    pub fn start(target: u16, round_trip: Duration) -> Self {
        let (port, state) = (free_port(), Arc::<State>::default());
        let (listener, shared) = (TcpListener::bind(("127.0.0.1", port)).unwrap(), state.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.dropped.load(SeqCst)) {
                let Some(server) =
                    (!shared.refusing.load(SeqCst)).then(|| TcpStream::connect(("127.0.0.1", target)).ok()).flatten()
                else {
                    continue;
                };
                let connection =
                    Arc::new(Connection { ends: [client, server], held: Mutex::default(), released: Condvar::new() });
                connection.ends.iter().for_each(|end| drop(end.set_nodelay(true)));
                let mut connections = shared.connections.lock().unwrap();
                connections.retain(|other| Arc::strong_count(other) > 1);
                connections.push(connection.clone());
                for way in 0..2 {
                    let (shared, connection) = (shared.clone(), connection.clone());
                    thread::spawn(move || shared.carry(connection, way, round_trip / 2));
                }
            }
        });
        Self { port, state }
    }

    pub fn cut(&self) {
        self.state.cut();
    }

    /// Cuts, and resets every new connection until `come_up`.
    pub fn go_down(&self) {
        self.state.refusing.store(true, SeqCst);
        self.cut();
    }

    pub fn come_up(&self) {
        self.state.refusing.store(false, SeqCst);
    }

    pub fn is_down(&self) -> bool {
        self.state.refusing.load(SeqCst)
    }

    pub fn cut_after(&self, bytes: u64, stay_down: bool) {
        *self.state.fuse.lock().unwrap() = Some((self.carried() + bytes, stay_down));
    }

    /// Silently keeps back what the open connections send, their end included. New ones are not affected.
    pub fn hold(&self, ways: &[Way]) {
        for connection in self.state.connections.lock().unwrap().iter() {
            connection.hold(|held| ways.iter().for_each(|way| held[*way as usize] = true));
        }
    }

    pub fn release(&self) {
        self.state.connections.lock().unwrap().iter().for_each(|connection| connection.hold(|held| *held = [false; 2]));
    }

    pub fn limit(&self, bytes_per_second: u64) {
        self.state.bytes_per_second.store(bytes_per_second, SeqCst);
    }

    pub fn carried(&self) -> u64 {
        self.state.carried.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        self.state.connections.lock().unwrap().iter().filter(|connection| Arc::strong_count(connection) > 1).count()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.dropped.store(true, SeqCst);
        drop(TcpStream::connect(("127.0.0.1", self.port)));
        self.cut();
    }
}
