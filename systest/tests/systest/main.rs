//! The bindings agree with the toolkit, and programs outside the workspace can link them.

#![cfg(test)]

mod abi;
mod linking;
