//! The byte that opens each item of a file: a value's layout, or an instruction.

pub(super) const STRING: u8 = 0;
pub(super) const LIST: u8 = 1;
pub(super) const SET: u8 = 2;
pub(super) const SORTED_SET_TEXT_SCORES: u8 = 3;
pub(super) const HASH: u8 = 4;
pub(super) const SORTED_SET: u8 = 5;
pub(super) const MODULE_FIRST_FORM: u8 = 6;
pub(super) const MODULE: u8 = 7;
pub(super) const HASH_ZIPMAP: u8 = 9;
pub(super) const LIST_ZIPLIST: u8 = 10;
pub(super) const SET_INTSET: u8 = 11;
pub(super) const SORTED_SET_ZIPLIST: u8 = 12;
pub(super) const HASH_ZIPLIST: u8 = 13;
pub(super) const LIST_OF_ZIPLISTS: u8 = 14;
pub(super) const STREAM_1: u8 = 15;
pub(super) const HASH_LISTPACK: u8 = 16;
pub(super) const SORTED_SET_LISTPACK: u8 = 17;
pub(super) const LIST_OF_LISTPACKS: u8 = 18;
pub(super) const STREAM_2: u8 = 19;
pub(super) const SET_LISTPACK: u8 = 20;
pub(super) const STREAM_3: u8 = 21;
/// From here on the two families disagree.
pub(super) const VALKEY_TIMED_HASH: u8 = 22;
pub(super) const REDIS_TIMED_HASH_DRAFT: u8 = 22;
pub(super) const REDIS_TIMED_LISTPACK_DRAFT: u8 = 23;
pub(super) const REDIS_TIMED_HASH: u8 = 24;
pub(super) const REDIS_TIMED_LISTPACK: u8 = 25;
pub(super) const REDIS_STREAM_4: u8 = 26;
pub(super) const REDIS_STREAM_5: u8 = 27;
pub(super) const REDIS_ARRAY: u8 = 28;

/// A module's data about the next key in Redis, an unfinished slot migration in Valkey.
pub(super) const KEY_METADATA_OR_SLOT_IMPORT: u8 = 243;
pub(super) const SLOT_SIZES: u8 = 244;
pub(super) const FUNCTION: u8 = 245;
pub(super) const FUNCTION_DRAFT: u8 = 246;
pub(super) const MODULE_AUX: u8 = 247;
pub(super) const IDLE: u8 = 248;
pub(super) const FREQUENCY: u8 = 249;
pub(super) const AUX: u8 = 250;
pub(super) const DB_SIZES: u8 = 251;
pub(super) const DEADLINE_MS: u8 = 252;
pub(super) const DEADLINE_SECONDS: u8 = 253;
pub(super) const SELECT_DB: u8 = 254;
pub(super) const END: u8 = 255;
