//! The language of the files in `templates/`, and the drawing of random commands from it.
//!
//! | line | meaning |
//! |---|---|
//! | `name = a \| b c` | `<name>` stands for `a` or for `b c` |
//! | `name ~ x \| y` | rarer choices for `<name>`: edges and invalid values |
//! | `first COMMAND ...` | runs at the start of every round |
//! | `3 COMMAND ... ; COMMAND ... => rule, rule` | a template, with an optional weight and [`Rules`] |
//!
//! Within a line, `[ a ]` is optional and `( a | b )` is a choice. `{ a }` repeats up to three times,
//! `#{ a }` does so after its count, and `<10..20>{ a }` repeats that often. A word may be `'quoted'`, hold
//! `\xNN` bytes or be `x*70`, a run. `<10..20>` is an integer in that range, which a word may follow, as in
//! `<10..20>000`. After the template's subject (its first command but MULTI), `$1` is the subject's first
//! argument; `$reply` is the same server's previous reply.

use std::collections::HashMap;
use std::fs;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::path::Path;

use fastrand::Rng;

use super::rules::Rules;

pub type Command = Vec<Vec<u8>>;

/// One draw in this many takes a rare choice, a wrong count or a mutation.
const RARITY: u32 = 14;

enum Node {
    Word(Vec<u8>),
    Number(RangeInclusive<i64>, Vec<u8>),
    Name(String),
    Choice(Vec<Vec<Node>>),
    Repeat { times: RangeInclusive<i32>, counted: bool, body: Vec<Node> },
}

#[derive(Default)]
struct Definition {
    usual: Vec<Vec<Node>>,
    rare: Vec<Vec<Node>>,
}

pub struct Template {
    weight: usize,
    commands: Vec<Vec<Node>>,
    pub rules: Rules,
}

#[derive(Default)]
pub struct Grammar {
    definitions: HashMap<String, Definition>,
    pub first: Vec<Template>,
    templates: Vec<Template>,
}

impl Grammar {
    /// The named families, with the vocabulary that all share.
    pub fn load(families: &[&str]) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/peers/differential/templates");
        let mut grammar = Self::default();
        for family in ["common"].iter().chain(families) {
            let text = fs::read_to_string(folder.join(format!("{family}.txt"))).unwrap();
            text.lines().filter(|line| !line.starts_with("//")).for_each(|line| grammar.add(line));
        }
        grammar
    }

    fn add(&mut self, line: &str) {
        let (line, rules) = line.split_once(" => ").unwrap_or((line, ""));
        match &tokens(line)[..] {
            [] => {}
            [name, sign @ ("=" | "~"), rest @ ..] => {
                let definition = self.definitions.entry(name.to_string()).or_default();
                let choices = if *sign == "=" { &mut definition.usual } else { &mut definition.rare };
                choices.extend(parse_choices(&mut rest.iter().copied().peekable()));
            }
            ["first", rest @ ..] => self.first.push(Template::parse(1, rest, rules)),
            all @ [head, rest @ ..] => self.templates.push(match head.parse() {
                Ok(weight) => Template::parse(weight, rest, rules),
                Err(_) => Template::parse(1, all, rules),
            }),
        }
    }

    pub fn pick(&self, rng: &mut Rng) -> &Template {
        let mut position = rng.usize(..self.templates.iter().map(|template| template.weight).sum::<usize>());
        let reached = |template: &&Template| {
            let is_within = position < template.weight;
            position = position.saturating_sub(template.weight);
            is_within
        };
        self.templates.iter().find(reached).unwrap()
    }

    pub fn draw(&self, template: &Template, rng: &mut Rng) -> Vec<Command> {
        let expand = |nodes: &Vec<Node>| {
            let mut command = Command::new();
            self.expand(nodes, rng, &mut command);
            command
        };
        let mut commands: Vec<_> = template.commands.iter().map(expand).collect();
        let subject = commands.iter().position(|command| command[0] != b"MULTI").unwrap();
        if !template.rules.verbatim && rng.u32(..RARITY) == 0 {
            mutate(&mut commands[subject], rng);
        }
        let argument = commands[subject].get(1).cloned().unwrap_or_default();
        commands
            .iter_mut()
            .flatten()
            .filter(|word| *word == b"$1")
            .for_each(|word| word.clone_from(&argument));
        commands
    }

    fn expand(&self, nodes: &[Node], rng: &mut Rng, command: &mut Command) {
        for node in nodes {
            match node {
                Node::Word(word) => command.push(word.clone()),
                Node::Number(range, suffix) => {
                    command.push([rng.i64(range.clone()).to_string().as_bytes(), suffix].concat())
                }
                Node::Choice(choices) => self.expand(rng.choice(choices).unwrap(), rng, command),
                Node::Name(name) => {
                    let Definition { usual, rare } = self.definitions.get(name).expect(name);
                    let choices = if !rare.is_empty() && rng.u32(..RARITY) == 0 { rare } else { usual };
                    self.expand(rng.choice(choices).unwrap(), rng, command);
                }
                Node::Repeat { times, counted, body } => {
                    let count = rng.i32(times.clone());
                    if *counted {
                        let stated = if rng.u32(..RARITY) == 0 { rng.i32(-1..=4) } else { count };
                        command.push(stated.to_string().into());
                    }
                    (0..count).for_each(|_| self.expand(body, rng, command));
                }
            }
        }
    }
}

impl Template {
    fn parse(weight: usize, tokens: &[&str], rules: &str) -> Self {
        let parse = |tokens: &[&str]| parse_sequence(&mut tokens.iter().copied().peekable());
        let commands = tokens.split(|token| *token == ";").map(parse).collect();
        Self { weight, commands, rules: Rules::parse(rules) }
    }
}

/// Makes a well-formed command slightly wrong. No number is added, so none becomes a short TTL.
fn mutate(command: &mut Command, rng: &mut Rng) {
    let position = rng.usize(..command.len());
    match rng.u8(..5) {
        0 => command.push(b"junk".into()),
        1 if position > 0 => command.truncate(position),
        2 if position > 0 => drop(command.remove(position)),
        3 if position > 0 => command[position] = b"junk".into(),
        _ => command[position].make_ascii_lowercase(),
    }
}

/// Splits at spaces outside quotes, and keeps the quotes so that `'|'` is no operator.
fn tokens(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let is_gap = |character| {
        is_quoted ^= character == '\'';
        character == ' ' && !is_quoted
    };
    line.split(is_gap).filter(|token| !token.is_empty()).collect()
}

/// Reads choices up to and including a closing bracket.
fn parse_choices<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<Vec<Node>> {
    let mut choices = vec![parse_sequence(tokens)];
    while tokens.next() == Some("|") {
        choices.push(parse_sequence(tokens));
    }
    choices
}

fn parse_sequence<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<Node> {
    let mut nodes = Vec::new();
    while let Some(token) = tokens.next_if(|token| !["|", ")", "]", "}"].contains(token)) {
        nodes.push(match token {
            "(" => Node::Choice(parse_choices(tokens)),
            "[" => Node::Choice(vec![vec![], vec![Node::Choice(parse_choices(tokens))]]),
            _ if token.ends_with('{') => Node::Repeat {
                times: match parse_word(token) {
                    Node::Number(times, _) => *times.start() as i32..=*times.end() as i32,
                    _ => 1..=3,
                },
                counted: token == "#{",
                body: vec![Node::Choice(parse_choices(tokens))],
            },
            _ => parse_word(token),
        });
    }
    nodes
}

fn parse_word(token: &str) -> Node {
    if let Some((name, suffix)) = token.strip_prefix('<').and_then(|rest| rest.split_once('>')) {
        return match name.split_once("..") {
            Some((low, high)) => Node::Number(low.parse().unwrap()..=high.parse().unwrap(), spell(suffix)),
            None => Node::Name(name.into()),
        };
    }
    Node::Word(spell(token))
}

fn spell(token: &str) -> Vec<u8> {
    if let Some((unit, Ok(count))) = token.rsplit_once('*').map(|(unit, count)| (unit, count.parse())) {
        return unit.repeat(count).into();
    }
    let mut pieces = token.trim_matches('\'').split("\\x");
    let mut word = Vec::from(pieces.next().unwrap());
    for piece in pieces {
        word.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        word.extend(piece[2..].bytes());
    }
    word
}
