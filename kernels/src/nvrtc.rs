//! Compiling a unit with NVRTC, which needs no GPU.

use std::ffi::CString;
use std::sync::OnceLock;

use cudarc::nvrtc::{result, sys};
use nd_core::{Error, ErrorKind, Result, bail};

/// Contracting `a * b + c` would give other bits than the CPU does.
pub(crate) const OPTIONS: [&str; 2] = ["--std=c++17", "--fmad=false"];

/// What to compile to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// PTX for a major compute capability, which every later GPU's driver can load.
    Ptx(u32),
    /// Machine code for one compute capability.
    Cubin(u32, u32),
}

/// NVRTC's major and minor version.
///
/// # Errors
/// If the library cannot be found.
pub fn version() -> Result<(i32, i32)> {
    static VERSION: OnceLock<Option<(i32, i32)>> = OnceLock::new();
    let ask = || {
        let mut version = (0, 0);
        // SAFETY: the library is asked only if it loads, and writes two integers.
        unsafe { sys::is_culib_present() && sys::nvrtcVersion(&mut version.0, &mut version.1).result().is_ok() }
            .then_some(version)
    };
    let Some(version) = *VERSION.get_or_init(ask) else {
        bail!(
            Unsupported,
            "NVRTC was not found: install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and put libnvrtc on the library path"
        );
    };
    Ok(version)
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it was created, and is destroyed once.
        _ = unsafe { result::destroy_program(self.0) };
    }
}

/// The compiled image, which for PTX is text that ends in a zero byte.
pub fn compile(source: &str, target: Target) -> Result<Vec<u8>> {
    version()?;
    let failed = |error: result::NvrtcError| Error::new(ErrorKind::Backend, format!("NVRTC failed: {error}"));
    let source = CString::new(source).map_err(|_| Error::new(ErrorKind::Argument, "the source has a zero byte"))?;
    let program = Program(result::create_program(&source, None).map_err(failed)?);
    let architecture = match target {
        Target::Ptx(major) => format!("--gpu-architecture=compute_{major}0"),
        Target::Cubin(major, minor) => format!("--gpu-architecture=sm_{major}{minor}"),
    };
    // SAFETY: the program is live, and each image is fetched into a buffer of the size that NVRTC gives.
    unsafe {
        if let Err(error) = result::compile_program(program.0, &[&OPTIONS[..], &[&architecture]].concat()) {
            let log: Vec<u8> =
                result::get_program_log(program.0).map_err(failed)?.into_iter().map(|c| c as u8).collect();
            bail!(Backend, "{}: {}", failed(error), String::from_utf8_lossy(&log).trim_end_matches('\0').trim());
        }
        let (size_of, fetch): (unsafe fn(_, _) -> _, unsafe fn(_, _) -> _) = match target {
            Target::Ptx(_) => (sys::nvrtcGetPTXSize, sys::nvrtcGetPTX),
            Target::Cubin(..) => (sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN),
        };
        let mut size = 0;
        size_of(program.0, &raw mut size).result().map_err(failed)?;
        let mut image = vec![0u8; size];
        fetch(program.0, image.as_mut_ptr().cast()).result().map_err(failed)?;
        Ok(image)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Unit;

    #[test]
    #[ignore = "it needs NVRTC, and takes minutes"]
    fn every_built_in_unit_compiles() {
        let units = Vec::from_iter(Unit::all_builtin());
        let share = units.len().div_ceil(std::thread::available_parallelism().unwrap().get());
        std::thread::scope(|scope| {
            for part in units.chunks(share) {
                // 7.5 is the oldest that NVRTC 13 takes.
                let check = |(name, unit): &(String, Unit)| {
                    let target = if unit.generation() == 7 { Target::Cubin(7, 5) } else { Target::Cubin(9, 0) };
                    compile(&unit.source(), target).expect(name);
                };
                scope.spawn(move || part.iter().for_each(check));
            }
        });
    }
}
