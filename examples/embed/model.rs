//! A BERT encoder whose tokens are averaged.

use std::collections::HashMap;
use std::path::Path;

use nd4rs::io::Archive;
use nd4rs::prelude::*;

use crate::Result;

const LAYERS: usize = 6;
const HEADS: usize = 12;
const EPSILON: f32 = 1e-12;

pub struct Model {
    weights: HashMap<String, NDArray<f32>>,
    device: Device,
}

impl Model {
    /// Weights of any float dtype become f32.
    pub fn load(path: &Path, device: &Device) -> Result<Self> {
        let weights = Archive::open(path)?.load_all(device)?.into_iter().map(|(name, array)| (name, array.cast()));
        Ok(Self { weights: weights.collect(), device: device.clone() })
    }

    fn weight(&self, name: &str) -> Result<&NDArray<f32>> {
        Ok(self.weights.get(name).ok_or_else(|| format!("the file has no {name}: is it all-MiniLM-L6-v2?"))?)
    }

    /// The product is computed now, and the bias together with whatever follows.
    fn linear(&self, name: &str, x: &NDArray<f32>) -> Result<Lazy<'static, f32>> {
        Ok(x.matmul(&self.weight(&format!("{name}.weight"))?.t())?.lazy() + self.weight(&format!("{name}.bias"))?)
    }

    fn layer_norm(&self, name: &str, x: Lazy<'static, f32>) -> Result<NDArray<f32>> {
        let centred = &x - x.mean(keepdims(-1));
        let normal = &centred / ((&centred * &centred).mean(keepdims(-1)) + EPSILON).sqrt();
        Ok((normal * self.weight(&format!("{name}.weight"))? + self.weight(&format!("{name}.bias"))?).eval()?)
    }

    /// `x` is `[sentences, tokens, width]`, and `is_token` is false where that is padding.
    fn attention(&self, name: &str, x: &NDArray<f32>, is_token: &NDArray<bool>) -> Result<NDArray<f32>> {
        let (sentences, tokens, head_width) = (x.shape()[0], x.shape()[1], x.shape()[2] / HEADS);
        let by_head = |part: &str| -> Result<NDArray<f32>> {
            let projected = self.linear(&format!("{name}.{part}"), x)?.eval()?;
            Ok(projected.reshape([sentences, tokens, HEADS, head_width])?.permute([0, 2, 1, 3])?)
        };
        let scores = by_head("query")?.matmul(&by_head("key")?.permute([0, 1, 3, 2])?)? / (head_width as f32).sqrt();
        let weights = is_token.slice(s![.., NewAxis, NewAxis]).select(scores, f32::NEG_INFINITY)?.softmax(-1)?;
        Ok(weights.matmul(&by_head("value")?)?.permute([0, 2, 1, 3])?.reshape(x.shape())?)
    }

    /// A row of length 1 for each list of token numbers.
    pub fn embed(&self, sentences: &[Vec<u32>]) -> Result<NDArray<f32>> {
        let shape = [sentences.len(), sentences.iter().map(Vec::len).max().unwrap_or(0)];
        let tokens = NDArray::from_fn(shape, &self.device, |at| sentences[at[0]].get(at[1]).copied().unwrap_or(0))?;
        let is_token = NDArray::from_fn(shape, &self.device, |at| at[1] < sentences[at[0]].len())?;

        let table = |kind: &str| self.weight(&format!("embeddings.{kind}_embeddings.weight"));
        let input = table("word")?.take(&tokens, 0)?.lazy()
            + table("position")?.slice(s![..shape[1]])
            + table("token_type")?.slice(s![0]);
        let mut h = self.layer_norm("embeddings.LayerNorm", input)?;
        for layer in 0..LAYERS {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            let attended = self.attention(&name("attention.self"), &h, &is_token)?;
            h = self.layer_norm(
                &name("attention.output.LayerNorm"),
                self.linear(&name("attention.output.dense"), &attended)? + h,
            )?;
            let wide = self.linear(&name("intermediate.dense"), &h)?.gelu().eval()?;
            h = self.layer_norm(&name("output.LayerNorm"), self.linear(&name("output.dense"), &wide)? + h)?;
        }
        // The sum points the same way as the mean.
        Ok(is_token.insert_axis(-1)?.select(h, 0.0)?.sum(1).unit_vectors(1)?)
    }
}
