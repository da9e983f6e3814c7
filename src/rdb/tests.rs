use super::compact::{Compact, Item, Items, Listpack};
use super::*;
use crate::keyspace::{OwnedValue, UnixMs, ValueRef};
use crate::seeding::seeds;
use crate::value::{Hash, SortedSet};

/// Between them they have every layout that today's servers write.
const FILES: [&[u8]; 5] = [
    include_bytes!("../../tests/suite/persistence/files/from-redis-6.2.rdb"),
    include_bytes!("../../tests/suite/persistence/files/from-redis-8.8.rdb"),
    include_bytes!("../../tests/suite/persistence/files/from-valkey-9.1.rdb"),
    include_bytes!("../../tests/suite/persistence/files/redis-6.rdb"),
    include_bytes!("../../tests/suite/persistence/files/redis-7.rdb"),
];

fn values(file: impl std::io::Read) -> Result<Vec<OwnedValue>, Damage> {
    let (mut reader, mut values) = (Reader::new(file)?, Vec::new());
    while let Some(batch) = reader.next_batch()? {
        values.extend(batch.decode()?.iter().filter_map(|record| record.value.value()).map(
            |value| match value {
                ValueRef::Bytes(kind, bytes) => OwnedValue::new(kind, crate::keyspace::Payload::Bytes(bytes)),
                ValueRef::Owned(value) => value.clone(),
            },
        ));
    }
    Ok(values)
}

/// With the checksum that stands for none.
fn file(header: &str, items: &[u8]) -> Vec<u8> {
    [header.as_bytes(), items, &[tag::END], &[0; 8]].concat()
}

fn complaint(file: &[u8]) -> String {
    values(file).err().expect("the file is refused").to_string()
}

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..5) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 => bytes[at] = [0, 1, 0x7f, 0x80, 0x81, 0xc3, 0xf4, 0xfe, 0xff][random.usize(..9)],
            3 => drop(bytes.splice(at..=at, [0x81, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, random.u8(..)])),
            _ => bytes.copy_within(at..=at, at.saturating_sub(random.usize(1..9))),
        }
    }
}

#[test]
fn a_mutated_file_is_refused_or_gives_values_that_can_be_saved_and_loaded_again() {
    let mut accepted = 0;
    for seed in seeds(400) {
        let mut random = fastrand::Rng::with_seed(seed);
        let original = FILES[random.usize(..FILES.len())];
        let mut bytes = original[..original.len() - 8].to_vec();
        mutate(&mut bytes, &mut random);
        bytes.extend([0; 8]);
        for value in values(&bytes[..]).unwrap_or_default() {
            accepted += 1;
            restore(&dump(&value, UnixMs::MIN))
                .map(drop)
                .unwrap_or_else(|error| panic!("seed {seed}: {error:?}"));
        }
    }
    assert!(accepted > 0);
}

/// The files above have none that is built in its large form straight away.
#[test]
fn a_large_collection_that_is_damaged_is_refused_or_whole() {
    let db = crate::Keyspace::builder().without_threads().build().unwrap().db(0).unwrap();
    let words = Vec::from_iter((0..1200).map(|number| number.to_string()));
    let mut refused = 0;
    for command in ["SADD", "ZADD", "HSET", "RPUSH"] {
        db.call(&[&[command.to_string(), command.to_string()], &words[..]].concat()).unwrap();
        let Ok(crate::Response::Bytes(payload)) = db.call(&["DUMP", command]) else { panic!("no dump") };
        // The type, an empty key, and the value without the payload's version and checksum.
        let record = [&payload[..1], &[0], &payload[1..payload.len() - 10]].concat();
        assert_eq!(values(&file("REDIS0010", &record)[..]).unwrap().len(), 1);
        for seed in seeds(50) {
            let (mut bytes, mut random) = (record.clone(), fastrand::Rng::with_seed(seed));
            let mut start = Vec::from_iter(bytes.drain(..1 << random.u32(3..12)));
            mutate(&mut start, &mut random);
            match values(&file("REDIS0010", &[start, bytes].concat())[..]) {
                Ok(values) => assert!(values.iter().all(|value| restore(&dump(value, UnixMs::MIN)).is_ok())),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_mutated_payload_is_refused_or_restored_whole() {
    let payloads: Vec<_> = values(FILES[1]).unwrap().iter().map(|value| dump(value, UnixMs::MIN)).collect();
    for seed in seeds(4000) {
        let mut random = fastrand::Rng::with_seed(seed);
        let original = &payloads[random.usize(..payloads.len())];
        let mut bytes = original[..original.len() - 10].to_vec();
        mutate(&mut bytes, &mut random);
        bytes.extend([[14, 0], [80, 0]][random.usize(..2)]);
        bytes.extend(crc_fast::checksum(CHECKSUM, &bytes).to_le_bytes());
        if let Ok(value) = restore(&bytes) {
            assert!(restore(&dump(&value, UnixMs::MIN)).is_ok(), "seed {seed}");
        }
    }
}

#[test]
fn a_file_that_is_cut_short_or_has_a_flipped_bit_never_loads() {
    let original = FILES[4];
    for at in (0..original.len()).step_by(7) {
        assert!(values(&original[..at]).is_err(), "cut at {at}");
        let mut flipped = original.to_vec();
        flipped[at] ^= 4;
        assert!(values(&flipped[..]).is_err(), "flipped at {at}");
    }
}

#[test]
fn a_file_may_arrive_a_byte_at_a_time_and_is_not_read_past_its_end() {
    struct Drip<'a>(&'a [u8]);

    impl std::io::Read for Drip<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            assert!(!self.0.is_empty(), "a socket would block here");
            self.0.read(&mut buffer[..1])
        }
    }

    for bytes in FILES {
        assert_eq!(values(Drip(bytes)).unwrap().len(), values(bytes).unwrap().len());
    }
}

#[test]
fn a_huge_length_takes_no_memory() {
    let huge = [0x81, 0x3f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff];
    for tag in [tag::STRING, tag::LIST, tag::HASH, tag::SORTED_SET, tag::STREAM_2] {
        assert!(values(&file("REDIS0010", &[&[tag, 1, b'k'][..], &huge].concat())[..]).is_err());
    }
    let inflating = [&[tag::STRING, 1, b'k', 0xc3, 2][..], &huge, &[0, b'x']].concat();
    assert!(complaint(&file("REDIS0010", &inflating)).contains("impossible length"));
}

#[test]
fn what_is_lacking_is_named() {
    // The characters of "ReJSON-RL" at six bits each, and version 3.
    let module = [&[tag::MODULE, 1, b'k', 0x81][..], &0x45e2_5238_df91_2c03_u64.to_be_bytes()].concat();
    for (bytes, name) in [
        (file("REDIS0010", &module), "offset 9, it holds a value of the module type ReJSON-RL (key 'k')"),
        (file("REDIS0010", b"\xf5\x10#!lua name=lib\nx"), "FUNCTION library ('#!lua name=lib')"),
        (file("REDIS0014", b"\x1c\x01k"), "array type"),
        (file("VALKEY080", b"\x18\x01k"), "type 24"),
        (file("VALKEY080", b"\xf3"), "slot import"),
        (file("REDIS0015", b""), "RDB version 15"),
        (file("REDIS0080", b""), "REDIS0080"),
    ] {
        assert!(complaint(&bytes).contains(name), "{}", complaint(&bytes));
    }
}

#[test]
fn the_layouts_of_the_oldest_files_are_read() {
    let zipmap = b"\x09\x01h\x09\x01\x01f\x02\x01vv?\xff";
    let text_scores = b"\x03\x01z\x02\x01a\x031.5\x01b\xff";
    let loaded = values(&file("REDIS0006", &[&zipmap[..], text_scores].concat())[..]).unwrap();
    assert_eq!(&*loaded[0].collection::<Hash>().unwrap().get_stored(b"f").unwrap().value(), b"vv");
    let scores = loaded[1].collection::<SortedSet>().unwrap();
    assert_eq!(Vec::from_iter(scores.iter()), [(&b"b"[..], f64::NEG_INFINITY), (b"a", 1.5)]);
}

#[test]
fn a_listpack_keeps_items_at_the_edge_of_every_coding() {
    let text = vec![b'x'; 20_000];
    let integers =
        (0..64).flat_map(|bit| [1i64 << bit, (1i64 << bit).wrapping_sub(1), (1i64 << bit).wrapping_neg()]);
    let lengths = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379];
    let items: Vec<_> =
        integers.map(Item::Integer).chain(lengths.map(|len| Item::Bytes(&text[..len]))).collect();
    let mut listpack = Listpack::new(Vec::new());
    for item in &items {
        match *item {
            Item::Integer(number) => listpack.push_integer(number),
            Item::Bytes(bytes) => listpack.push_bytes(bytes),
        }
    }
    let bytes = listpack.finish();
    let mut read = Items::new(Compact::Listpack, &bytes).unwrap();
    items.iter().for_each(|item| assert_eq!(read.item().unwrap(), *item));
    assert!(!read.has_more().unwrap());
}
