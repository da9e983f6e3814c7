//! A link between two of the test's servers that can be cut.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Default)]
struct State {
    sockets: Vec<TcpStream>,
    /// The bytes that the target may still send before the link breaks and stays broken.
    allowance: Option<usize>,
    is_dropped: bool,
}

impl State {
    fn cut(&mut self) {
        self.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn to(target: u16) -> Relay {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Relay { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::clone(&relay.state);
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !state.lock().unwrap().is_dropped) {
                // The target may be restarting, and then the connection just ends.
                let _ = join(near, target, &state);
            }
        });
        relay
    }

    /// Breaks the link after so many more bytes from the target, wherever in a command that falls.
    pub fn break_after(&self, bytes: usize) {
        let mut state = self.state.lock().unwrap();
        state.allowance = Some(bytes);
        if bytes == 0 {
            state.cut();
        }
    }

    pub fn is_broken(&self) -> bool {
        self.state.lock().unwrap().allowance == Some(0)
    }

    pub fn mend(&self) {
        self.state.lock().unwrap().allowance = None;
    }
}

fn join(near: TcpStream, target: u16, state: &Arc<Mutex<State>>) -> io::Result<()> {
    let far = TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
    for (mut from, mut to, is_counted) in [(near.try_clone()?, far.try_clone()?, false), (far, near, true)] {
        to.set_nodelay(true)?;
        state.lock().unwrap().sockets.push(to.try_clone()?);
        let state = Arc::clone(state);
        thread::spawn(move || {
            let mut buffer = vec![0; 16 << 10];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                let mut passed = count;
                if let Some(allowance) = state.lock().unwrap().allowance.as_mut().filter(|_| is_counted) {
                    passed = count.min(*allowance);
                    *allowance -= passed;
                }
                if to.write_all(&buffer[..passed]).is_err() || passed < count {
                    break;
                }
            }
            [from, to].iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        });
    }
    Ok(())
}

impl Drop for Relay {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.is_dropped = true;
        state.cut();
        // Ends the wait for a connection.
        drop(TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)));
    }
}
