//! Parses `src/` without its tests, and finds the module that defines what a path names.

use std::collections::BTreeMap;

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, ImplItem, Item, Lit, Meta, Token, UseTree, Visibility};

use super::project;

type Path = Vec<String>;

#[derive(Default)]
pub struct SourceTree {
    pub modules: BTreeMap<Path, Module>,
}

#[derive(Default)]
pub struct Module {
    pub file: String,
    /// These are in the order of their declaration.
    pub children: Vec<String>,
    pub references: Vec<Reference>,
    /// This holds each identifier and string literal, with its line.
    pub texts: Vec<(usize, String)>,
    imports: BTreeMap<String, Path>,
}

#[derive(Default)]
pub struct Reference {
    pub path: Path,
    pub line: usize,
    pub is_reexport: bool,
    pub is_glob: bool,
}

pub enum Resolved {
    Module(Path),
    ItemOf(Path),
}

impl SourceTree {
    pub fn load() -> Self {
        let mut tree = Self::default();
        tree.add(Path::new(), "src/lib.rs", &parse("src/lib.rs"));
        tree
    }

    fn add(&mut self, name: Path, file: &str, items: &[Item]) {
        let mut module = Module {
            file: file.into(),
            ..Module::default()
        };
        for item in items.iter().filter(|it| !is_for_tests(attributes(it))) {
            let Item::Mod(child) = item else {
                module.visit_item(item);
                continue;
            };
            module.visit_ident(&child.ident);
            module.children.push(child.ident.to_string());
            let name = [&name[..], &[child.ident.to_string()]].concat();
            if let Some((_, items)) = &child.content {
                self.add(name, file, items);
            } else {
                let files = [".rs", "/mod.rs"].map(|end| format!("src/{}{end}", name.join("/")));
                let file = files.iter().find(|it| project(it).exists()).unwrap();
                self.add(name, file, &parse(file));
            }
        }
        self.modules.insert(name, module);
    }

    /// Follows imports and re-exports. Returns `None` for a local name or one of another crate.
    pub fn resolve(&self, from: &[String], path: &[String]) -> Option<Resolved> {
        let mut at = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            let module = &self.modules[&at];
            let is_child = module.children.contains(name);
            // A module and a function in it may share a name, and only the module can lead further.
            let import = module
                .imports
                .get(name)
                .filter(|_| !is_child || index + 1 == path.len());
            match (name.as_str(), import) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                (_, Some(import)) if is_child || import[0] != *name => {
                    match self.resolve(&at, import)? {
                        Resolved::Module(other) => at = other,
                        item => return Some(item),
                    }
                }
                _ if is_child => at.push(name.clone()),
                _ => return (index > 0).then_some(Resolved::ItemOf(at)),
            }
        }
        Some(Resolved::Module(at))
    }
}

fn parse(file: &str) -> Vec<Item> {
    let text = std::fs::read_to_string(project(file)).unwrap();
    syn::parse_file(&text).expect(file).items
}

fn attributes(item: &Item) -> &[Attribute] {
    macro_rules! of {
        ($($kind:ident)*) => {
            match item { $(Item::$kind(it) => &it.attrs,)* _ => &[] }
        };
    }
    of!(Const Enum Fn Impl Macro Mod Static Struct Trait Type Use)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    fn needs_tests(condition: &Meta) -> bool {
        let is = |name| condition.path().is_ident(name);
        let Meta::List(list) = condition else {
            return is("test") || is("fuzzing");
        };
        let parts = list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .unwrap();
        !is("not")
            && if is("any") {
                parts.iter().all(needs_tests)
            } else {
                parts.iter().any(needs_tests)
            }
    }
    attributes
        .iter()
        .any(|it| it.path().is_ident("cfg") && needs_tests(&it.meta))
}

impl Module {
    fn refer(&mut self, idents: &[&Ident], is_reexport: bool, is_glob: bool) {
        self.references.extend(idents.last().map(|last| Reference {
            path: idents.iter().map(ToString::to_string).collect(),
            line: last.span().start().line,
            is_reexport,
            is_glob,
        }));
    }

    fn import(&mut self, prefix: &[&Ident], tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(it) => {
                return self.import(&[prefix, &[&it.ident]].concat(), &it.tree, is_reexport);
            }
            UseTree::Group(it) => {
                return it
                    .items
                    .iter()
                    .for_each(|it| self.import(prefix, it, is_reexport));
            }
            // The names behind a glob are not followed, so even a public one counts as a use.
            UseTree::Glob(_) => return self.refer(prefix, false, true),
            UseTree::Name(it) if it.ident == "self" => (&it.ident, prefix[prefix.len() - 1]),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        let path = [prefix, &[name]].concat();
        self.refer(&path, is_reexport, false);
        self.imports.insert(
            alias.to_string(),
            path.iter().map(ToString::to_string).collect(),
        );
    }
}

impl Visit<'_> for Module {
    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(it) if is_for_tests(&it.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if !attribute.path().is_ident("doc") {
            visit::visit_attribute(self, attribute);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
        visit::visit_item_use(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.refer(
            &Vec::from_iter(path.segments.iter().map(|it| &it.ident)),
            false,
            false,
        );
        visit::visit_path(self, path);
    }

    fn visit_ident(&mut self, ident: &Ident) {
        self.texts
            .push((ident.span().start().line, ident.to_string()));
    }

    fn visit_lit(&mut self, literal: &Lit) {
        let text = match literal {
            Lit::Str(it) => it.value(),
            Lit::ByteStr(it) => String::from_utf8_lossy(&it.value()).into(),
            Lit::CStr(it) => it.value().to_string_lossy().into(),
            _ => return,
        };
        self.texts.push((literal.span().start().line, text));
    }

    /// The arguments of macros and attributes are not parsed, so paths are pieced together.
    fn visit_token_stream(&mut self, stream: &TokenStream) {
        let tokens = Vec::from_iter(stream.clone());
        if matches!(&tokens[..], [TokenTree::Ident(it), TokenTree::Punct(_), _] if it == "doc") {
            return;
        }
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in &tokens {
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Punct(_) => {}
                TokenTree::Group(it) => self.visit_token_stream(&it.stream()),
                TokenTree::Literal(it) => self.visit_lit(&Lit::new(it.clone())),
                TokenTree::Ident(it) => {
                    if colons != 2 {
                        self.refer(&std::mem::take(&mut path), false, false);
                    }
                    self.visit_ident(it);
                    path.push(it);
                }
            }
            colons = 0;
        }
        self.refer(&path, false, false);
    }
}
