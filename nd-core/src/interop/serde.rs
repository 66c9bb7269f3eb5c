//! Arrays in `serde`: a dtype, a shape, and the elements in C order.
//!
//! A text format gets a list of values, and a binary one their little-endian bytes.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::ser::{self, Serializer};
use serde::{Deserialize, Serialize};

use crate::layout::checked_len;
use crate::{
    DType, Device, DynArray, Element, Kind, Literal, MAX_RANK, NDArray, Order, Result, View, bail, with_dtype,
};

thread_local! {
    static TARGET: RefCell<Option<Device>> = const { RefCell::new(None) };
}

impl Device {
    /// Runs `read`, and puts each array that it deserializes on this thread on this device.
    ///
    /// `serde` has no way to pass a device down, so deserializing an array outside such a call is an error.
    pub fn deserializing<R>(&self, read: impl FnOnce() -> R) -> R {
        struct Restore(Option<Device>);
        impl Drop for Restore {
            fn drop(&mut self) {
                TARGET.set(self.0.take());
            }
        }
        let _outer = Restore(TARGET.replace(Some(self.clone())));
        read()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "NDArray")]
struct Record<D> {
    dtype: DType,
    #[serde(deserialize_with = "shape")]
    shape: Vec<usize>,
    data: D,
}

impl Serialize for DType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

fn shape<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<usize>, D::Error> {
    struct Lengths;
    impl<'de> Visitor<'de> for Lengths {
        type Value = Vec<usize>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "a list of at most {MAX_RANK} lengths")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<usize>, A::Error> {
            let mut shape = Vec::new();
            while let Some(len) = list.next_element()? {
                shape.push(len);
                checked_len(&shape).map_err(de::Error::custom)?;
            }
            Ok(shape)
        }
    }
    deserializer.deserialize_seq(Lengths)
}

/// An element in a text format. JSON has no NaN or infinity, so those are strings.
struct Value(Literal);

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.dtype() {
            DType::Bool => serializer.serialize_bool(self.0.get()),
            dtype if dtype.is_signed_integer() => serializer.serialize_i64(self.0.get()),
            dtype if dtype.is_integer() => serializer.serialize_u64(self.0.get()),
            // Parsers go by way of f64, which would round the shortest digits of an f32 twice.
            _ if self.0.get::<f64>().is_finite() => serializer.serialize_f64(self.0.get()),
            _ => serializer.collect_str(&self.0.get::<f64>()),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct One;
        impl Visitor<'_> for One {
            type Value = Literal;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number, a bool, \"NaN\", \"inf\" or \"-inf\"")
            }

            fn visit_bool<E>(self, value: bool) -> Result<Literal, E> {
                Ok(value.into())
            }

            fn visit_i64<E>(self, value: i64) -> Result<Literal, E> {
                Ok(value.into())
            }

            fn visit_u64<E>(self, value: u64) -> Result<Literal, E> {
                Ok(value.into())
            }

            fn visit_f64<E>(self, value: f64) -> Result<Literal, E> {
                Ok(value.into())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Literal, E> {
                let value = text.parse::<f64>().ok().filter(|value| !value.is_finite());
                value.map(Literal::from).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(One).map(Value)
    }
}

struct Elements<'a, T: Element>(Cow<'a, [T]>);

impl<T: Element> Serialize for Elements<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.collect_seq(self.0.iter().map(|&element| Value(element.into())));
        }
        let mut bytes = Cow::Borrowed(bytemuck::cast_slice::<T, u8>(&self.0));
        if cfg!(target_endian = "big") {
            bytes.to_mut().chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
        }
        serializer.serialize_bytes(&bytes)
    }
}

/// The elements as they were read. Some formats sort the fields, so the dtype may not be known yet.
enum Data {
    Values(Vec<Value>),
    Bytes(Vec<u8>),
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct All;
        impl<'de> Visitor<'de> for All {
            type Value = Data;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a flat list of elements, or their bytes")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Data, E> {
                Ok(Data::Bytes(bytes.to_vec()))
            }

            fn visit_byte_buf<E>(self, bytes: Vec<u8>) -> Result<Data, E> {
                Ok(Data::Bytes(bytes))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Data, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Data::Values)
            }
        }
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(All)
        } else {
            deserializer.deserialize_byte_buf(All)
        }
    }
}

impl Record<Data> {
    fn into_array(self, wanted: Option<DType>) -> Result<DynArray> {
        let (Self { dtype, shape, data }, device) = (self, TARGET.with_borrow(Clone::clone));
        let Some(device) = device else {
            bail!(Device, "an array needs a device: deserialize it inside `device.deserializing(|| ..)`");
        };
        if let Some(wanted) = wanted.filter(|&wanted| wanted != dtype) {
            bail!(DType, "the array holds {dtype}, not {wanted}: deserialize a `DynArray` and `cast` it");
        }
        match data {
            Data::Values(values) => with_dtype!(dtype, T => {
                let fitted = values.into_iter().map(|Value(value)| match value.fit(dtype) {
                    Ok(value) => Ok(value.get::<T>()),
                    Err(_) => bail!(DType, "the element {value} is not a value of {dtype}"),
                });
                Ok(NDArray::from_vec(fitted.collect::<Result<_>>()?, shape, &device)?.erase())
            }),
            Data::Bytes(bytes) => {
                let needed = checked_len(&shape)? * dtype.size();
                if bytes.len() != needed {
                    bail!(Shape, "the shape {shape:?} of {dtype} needs {needed} bytes, not {}", bytes.len());
                }
                DynArray::from_bytes_at(dtype, &shape, Order::C, &device, &|start, room| {
                    let piece = room.write_copy_of_slice(&bytes[start..][..room.len()]);
                    if cfg!(target_endian = "big") {
                        piece.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
                    }
                    Ok(piece)
                })
            }
        }
    }
}

impl<T: Kind> Serialize for View<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_dtype!(self.dtype(), U => {
            let array = View::<U>::wrap(self.raw().clone());
            let data = Elements(array.to_host().map_err(ser::Error::custom)?);
            Record { dtype: U::DTYPE, shape: self.shape().to_vec(), data }.serialize(serializer)
        })
    }
}

/// It works inside [`Device::deserializing`].
impl<'de, T: Kind> Deserialize<'de> for NDArray<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let array = Record::<Data>::deserialize(deserializer)?.into_array(T::KNOWN).map_err(de::Error::custom)?;
        Ok(Self::wrap(array.into_raw()))
    }
}
