//! The model file: safetensors, with the description, a format version and a checksum as metadata.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use burn::{
    module::{Module, ModuleMapper, Param},
    tensor::Tensor,
};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Apst, Architecture, Classifier, Description, Model,
    classifier::ClassifierDescription,
    layers::{floats, tensor},
};

pub const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 30;
const BUNDLED: &[u8] = include_bytes!("../../models/bundled.safetensors");

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("cannot read the model {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the model {} is damaged or not a spikeline model: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("the model serves bins of {served} ms, not {asked_ms} ms")]
    BinWidth { served: String, asked_ms: f64 },
    #[error("the model tells {served} directions apart, not {asked}; set --directions {served}")]
    Directions { served: usize, asked: usize },
}

/// Shape and little-endian floats, by parameter path.
type Tensors = BTreeMap<String, (Vec<usize>, Vec<u8>)>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Described {
    Apst(Box<Description>),
    CnnTransformer(ClassifierDescription),
}

impl Architecture {
    fn map_named(mut self, replace: impl FnMut(String, &[usize], Vec<f32>) -> Vec<f32>) -> Self {
        match &mut self {
            Self::Apst(apst) => apst.network = map_named(apst.network.clone(), replace),
            Self::Classifier(classifier) => {
                classifier.network = map_named(classifier.network.clone(), replace)
            }
        }
        self
    }
}

impl Model {
    pub(super) fn new(architecture: Architecture) -> Self {
        let description = to_json(&architecture);
        Self { checksum: checksum(&description, &tensors_of(&architecture)), description, architecture }
    }

    pub fn parameters(&self) -> usize {
        tensors_of(&self.architecture).values().map(|(_, bytes)| bytes.len() / 4).sum()
    }

    /// The model in a file, or the bundled one.
    pub fn open(path: Option<&Path>) -> Result<Self, ModelError> {
        let damaged =
            |cause| ModelError::Damaged { path: path.unwrap_or("(bundled)".as_ref()).into(), cause };
        let Some(path) = path else { return Self::from_bytes(BUNDLED).map_err(damaged) };
        let unreadable = |cause| ModelError::Unreadable { path: path.into(), cause };
        if fs::metadata(path).map_err(unreadable)?.len() > MAX_BYTES {
            return Err(damaged("it is over the limit of 1 GiB".into()));
        }
        Self::from_bytes(&fs::read(path).map_err(unreadable)?).map_err(damaged)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let file = SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?;
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(|error| error.to_string())?;
        let field = |name: &str| {
            header.metadata().as_ref().and_then(|fields| fields.get(name)).ok_or(format!("it has no {name}"))
        };
        let version = field("spikeline_format")?;
        if *version != FORMAT_VERSION.to_string() {
            return Err(format!(
                "its format is version {version:?}, and this release reads {FORMAT_VERSION}"
            ));
        }
        let tensors =
            file.iter().map(|(name, view)| (name.into(), (view.shape().into(), view.data().into())));
        let mut tensors: Tensors = tensors.collect();
        let checksum = checksum(field("description")?, &tensors);
        if checksum != *field("sha256")? {
            return Err("its checksum does not match".into());
        }

        let untrained =
            match serde_json::from_str(field("description")?).map_err(|error| error.to_string())? {
                Described::Apst(description) => {
                    description.check(bytes.len() / 4)?;
                    Architecture::Apst(Apst::untrained(*description, 0).into())
                }
                Described::CnnTransformer(description) => {
                    description.check(bytes.len() / 4)?;
                    Architecture::Classifier(Classifier::untrained(description, 0).into())
                }
            };
        let mut unfit = None;
        let architecture = untrained.map_named(|name, shape, values| {
            let stored = tensors
                .remove(&name)
                .filter(|(stored, bytes)| stored == shape && bytes.len() == 4 * values.len());
            let stored = stored
                .map(|(_, bytes)| bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect());
            stored.filter(|values: &Vec<f32>| values.iter().all(|value| value.is_finite())).unwrap_or_else(
                || {
                    unfit = Some(name);
                    values
                },
            )
        });
        match unfit.or(tensors.into_keys().next()) {
            Some(name) => Err(format!("its tensor {name:?} does not fit its configuration")),
            None => Ok(Self { architecture, description: field("description")?.clone(), checksum }),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let tensors = tensors_of(&self.architecture);
        let views = tensors.iter().map(|(name, (shape, bytes))| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytes).expect("shapes match their data"))
        });
        let fields = [
            ("spikeline_format".into(), FORMAT_VERSION.to_string()),
            ("description".into(), self.description.clone()),
            ("sha256".into(), self.checksum.clone()),
        ];
        safetensors::serialize(views, Some(fields.into())).expect("the header is small")
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_atomically(path, &self.to_bytes())
    }
}

/// Replaces a file in one step, so that a crash leaves the old one or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

fn to_json(architecture: &Architecture) -> String {
    let described = match architecture {
        Architecture::Apst(apst) => Described::Apst(apst.description.clone().into()),
        Architecture::Classifier(classifier) => Described::CnnTransformer(classifier.description.clone()),
    };
    serde_json::to_string(&described).expect("a description is plain data")
}

fn checksum(description: &str, tensors: &Tensors) -> String {
    let mut hash = Sha256::new_with_prefix(description);
    for (name, (_, bytes)) in tensors {
        hash.update(name);
        hash.update(bytes);
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn tensors_of(architecture: &Architecture) -> Tensors {
    let mut tensors = Tensors::new();
    architecture.clone().map_named(|name, shape, values| {
        tensors.insert(name, (shape.into(), values.iter().flat_map(|value| value.to_le_bytes()).collect()));
        values
    });
    tensors
}

/// Replaces each parameter's values, given its dotted path and its shape.
pub fn map_named<M: Module>(network: M, replace: impl FnMut(String, &[usize], Vec<f32>) -> Vec<f32>) -> M {
    struct Named<F>(Vec<String>, F);

    impl<F: FnMut(String, &[usize], Vec<f32>) -> Vec<f32>> ModuleMapper for Named<F> {
        fn enter_module(&mut self, name: &str, _container: &str) {
            self.0.push(name.into());
        }

        fn exit_module(&mut self, _name: &str, _container: &str) {
            self.0.pop();
        }

        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|old| {
                let (shape, device) = (old.dims(), old.device());
                tensor(self.1(self.0.join("."), &shape, floats(old)), shape, &device)
            })
        }
    }

    network.map(&mut Named(Vec::new(), replace))
}
