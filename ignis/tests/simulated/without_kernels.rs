//! `ignis-blas` without its `kernels` feature. The `checks` package builds it so.

use ignis::blas::{Error, Fallback, RouteKind, Routing};
use ignis::prelude::*;

use crate::rig::{Rig, blas, script, zeros};

#[test]
fn product_runs_on_cublaslt_and_the_route_says_why() -> ignis::Result<()> {
    let _rig = Rig::start();
    let mut blas = blas()?;
    for [m, n, k] in [[1, 64, 512], [1001, 1001, 1001]] {
        let (x, w) = (zeros::<bf16>(&blas, m, k)?, zeros(&blas, n, k)?);
        blas.set_routing(Routing::Fastest);
        blas.matmul(&x, w.t())?;
        let route = blas.last_route().unwrap();
        assert_eq!((route.kind, route.fallback), (RouteKind::CublasLt, Some(Fallback::NoKernels)));
        blas.set_routing(Routing::Strict);
        assert!(matches!(blas.matmul(&x, w.t()), Err(Error::Fallback(Fallback::NoKernels))));
    }
    assert_eq!(script().ran, [0, 0]);
    Ok(())
}
