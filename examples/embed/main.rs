//! Sentence embeddings from all-MiniLM-L6-v2, and how alike the sentences are.
//!
//! Usage: `embed FOLDER [--save OUT.npy] [SENTENCE]..`. The folder has `model.safetensors` and `vocab.txt`, from
//! `hf download sentence-transformers/all-MiniLM-L6-v2 model.safetensors vocab.txt --local-dir FOLDER`.

mod model;
mod tokens;

use std::path::Path;
use std::process::ExitCode;

use crate::model::Model;
use crate::tokens::Vocabulary;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SAMPLES: [&str; 3] =
    ["A cat sleeps on the sofa.", "The kitten is napping on a couch.", "Interest rates rose again."];

fn run() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (folder, output, sentences) = match arguments[..] {
        [folder, "--save", output, ref sentences @ ..] => (Path::new(folder), Some(output), sentences),
        [folder, ref sentences @ ..] if !folder.starts_with('-') => (Path::new(folder), None, sentences),
        _ => {
            return Err(
                "usage: embed FOLDER [--save OUT.npy] [SENTENCE].., with model.safetensors and vocab.txt in FOLDER"
                    .into(),
            );
        }
    };
    let sentences = if sentences.is_empty() { &SAMPLES } else { sentences };
    let model = Model::load(&folder.join("model.safetensors"), &nd4rs::default_device()?)?;
    let vocabulary = Vocabulary::load(&folder.join("vocab.txt"))?;

    let embeddings = model.embed(&Vec::from_iter(sentences.iter().map(|sentence| vocabulary.encode(sentence))))?;
    let similarities = embeddings.matmul(&embeddings.t())?;
    for (sentence, row) in sentences.iter().zip(similarities.axis_iter(0)?) {
        println!("{} {sentence}", String::from_iter(row.iter()?.map(|similarity| format!("{similarity:6.3} "))));
    }
    Ok(output.map_or(Ok(()), |path| nd4rs::io::save(path, &embeddings))?)
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("embed: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
