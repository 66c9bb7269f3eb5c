//! BERT's uncased WordPiece tokens.

use std::collections::HashMap;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::Result;

/// The model was trained to see no more of a sentence than this, with the marks at its ends.
const MOST_TOKENS: usize = 256;
const LONGEST_WORD: usize = 100;

pub struct Vocabulary {
    numbers: HashMap<String, u32>,
    /// The tokens of a start, an end and an unknown word.
    marks: [u32; 3],
}

fn stands_alone(letter: char) -> bool {
    let is_ideograph =
        matches!(letter as u32, 0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0x2_0000..=0x2_fa1f);
    is_ideograph
        || letter.is_ascii_punctuation()
        || letter.general_category_group() == GeneralCategoryGroup::Punctuation
}

impl Vocabulary {
    /// Reads a file with one token on each line.
    pub fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let numbers: HashMap<String, u32> = text.lines().map(String::from).zip(0..).collect();
        let mark = |name: &str| numbers.get(name).copied().ok_or_else(|| format!("{} has no {name}", path.display()));
        Ok(Self { marks: [mark("[CLS]")?, mark("[SEP]")?, mark("[UNK]")?], numbers })
    }

    pub fn encode(&self, sentence: &str) -> Vec<u32> {
        let mut spaced = String::new();
        for letter in sentence.nfd().flat_map(char::to_lowercase) {
            match letter.general_category() {
                _ if stands_alone(letter) || letter.is_whitespace() => spaced.extend([' ', letter, ' ']),
                GeneralCategory::NonspacingMark | GeneralCategory::Control | GeneralCategory::Format => {}
                _ => spaced.push(letter),
            }
        }
        let [start, end, unknown] = self.marks;
        let pieces = spaced.split_whitespace().flat_map(|word| self.pieces(word).unwrap_or_else(|| vec![unknown]));
        [start].into_iter().chain(pieces.take(MOST_TOKENS - 2)).chain([end]).collect()
    }

    /// Takes the longest known piece off the front of a word, again and again.
    fn pieces(&self, mut word: &str) -> Option<Vec<u32>> {
        let mut pieces = (word.chars().count() <= LONGEST_WORD).then(Vec::new)?;
        while !word.is_empty() {
            let prefix = if pieces.is_empty() { "" } else { "##" };
            let known = |end: usize| Some((*self.numbers.get(&format!("{prefix}{}", word.get(..end)?))?, end));
            let (number, end) = (1..=word.len()).rev().find_map(known)?;
            pieces.push(number);
            word = &word[end..];
        }
        Some(pieces)
    }
}
