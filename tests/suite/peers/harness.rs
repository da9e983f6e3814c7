//! The test helpers themselves, checked against a server that is known to be right.

use crate::array;
use crate::support::{Program, Reply};

#[test]
#[ignore = "needs real peers"]
fn a_server_restarts_on_its_port_and_folder() {
    let mut server = Program::Valkey.start(&[]);
    let mut client = server.client3();
    client.check("HSET h 'a b' ''", 1);
    client.check("HGETALL h", ["a b", ""]);
    client.check("HMGET h 'a b' none", array!["", Reply::Nil]);
    client.fails("GET h", "WRONGTYPE");
    client.ok("SAVE");
    server.restart();
    client.await_close();
    server.client().check("HLEN h", 1);
    assert!(server.terminate().success());
}
