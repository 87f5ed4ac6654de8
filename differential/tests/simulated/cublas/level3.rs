//! The functions on matrices.

use ignis_differential::Type;

use super::formulas::*;
use super::{Call, conj_if};
use crate::cublaslt::operated;
use crate::memory::{claim, product, require, scaled};

typed! { call, flag;
    [F32 cublasSgemm_v2_64, F64 cublasDgemm_v2_64, C32 cublasCgemm_v2_64, C64 cublasZgemm_v2_64]
    (op_a: u32, op_b: u32, m: usize, n: usize, k: usize, alpha: usize, a: usize, lda: usize, b: usize, ldb: usize, beta: usize, c: usize, ldc: usize) {
        let (a, b) = (call.general(op_a, a, lda, m, k), call.general(op_b, b, ldb, k, n));
        call.update([m, n, k], [alpha, beta], a, b, call.matrix(c, ldc, m, n));
    }

    [F32 cublasSsymm_v2_64, F64 cublasDsymm_v2_64, C32 cublasCsymm_v2_64, C64 cublasZsymm_v2_64,
     C32 cublasChemm_v2_64 true, C64 cublasZhemm_v2_64 true]
    (side: u32, fill: u32, m: usize, n: usize, alpha: usize, a: usize, lda: usize, b: usize, ldb: usize, beta: usize, c: usize, ldc: usize) {
        let (b, c) = (call.general(0, b, ldb, m, n), call.matrix(c, ldc, m, n));
        match side {
            LEFT => call.update([m, n, m], [alpha, beta], symmetric(flag, fill, call.square(a, lda, m)), b, c),
            _ => call.update([m, n, n], [alpha, beta], b, symmetric(flag, fill, call.square(a, lda, n)), c),
        }
    }

    [F32 cublasSsyrk_v2_64, F64 cublasDsyrk_v2_64, C32 cublasCsyrk_v2_64, C64 cublasZsyrk_v2_64,
     C32 cublasCherk_v2_64 true, C64 cublasZherk_v2_64 true]
    (fill: u32, op: u32, n: usize, k: usize, alpha: usize, a: usize, lda: usize, beta: usize, c: usize, ldc: usize) {
        require(op != if flag { 1 } else { 2 }, "syrk or herk has the other's operation");
        let a = call.general(op, a, lda, n, k);
        let [alpha, beta] = [alpha, beta].map(|at| call.real_if(flag).scalar(at));
        let sum = product([n, n, k], a, |p, j| conj_if(flag, a(j, p)));
        update_triangle(flag, fill, n, |i, j| scaled(alpha, || sum(i, j)), beta, call.dense(c, ldc, n));
    }

    [F32 cublasSsyr2k_v2_64, F64 cublasDsyr2k_v2_64, C32 cublasCsyr2k_v2_64, C64 cublasZsyr2k_v2_64,
     C32 cublasCher2k_v2_64 true, C64 cublasZher2k_v2_64 true]
    (fill: u32, op: u32, n: usize, k: usize, alpha: usize, a: usize, lda: usize, b: usize, ldb: usize, beta: usize, c: usize, ldc: usize) {
        require(op != if flag { 1 } else { 2 }, "syr2k or her2k has the other's operation");
        let (a, b) = (call.general(op, a, lda, n, k), call.general(op, b, ldb, n, k));
        let scalars = [call.scalar(alpha), call.real_if(flag).scalar(beta)];
        rank_2k(flag, fill, [n, k], scalars, a, b, call.dense(c, ldc, n));
    }

    [F32 cublasStrmm_v2_64, F64 cublasDtrmm_v2_64, C32 cublasCtrmm_v2_64, C64 cublasZtrmm_v2_64]
    (side: u32, fill: u32, op: u32, diagonal: u32, m: usize, n: usize, alpha: usize, a: usize, lda: usize, b: usize, ldb: usize, c: usize, ldc: usize) {
        let (b, c) = (call.matrix(b, ldb, m, n), call.matrix(c, ldc, m, n));
        c.assign(m, n, operated(b, 0));
        let a = call.square(a, lda, if side == LEFT { m } else { n });
        triangular(false, [side, fill, op, diagonal], [m, n], call.scalar(alpha), a, c);
    }

    [F32 cublasStrsm_v2_64, F64 cublasDtrsm_v2_64, C32 cublasCtrsm_v2_64, C64 cublasZtrsm_v2_64]
    (side: u32, fill: u32, op: u32, diagonal: u32, m: usize, n: usize, alpha: usize, a: usize, lda: usize, b: usize, ldb: usize) {
        call.trsm([side, fill, op, diagonal], [m, n], alpha, [a, lda], [b, ldb]);
    }

    [F32 cublasStrsmBatched_64, F64 cublasDtrsmBatched_64, C32 cublasCtrsmBatched_64, C64 cublasZtrsmBatched_64]
    (side: u32, fill: u32, op: u32, diagonal: u32, m: usize, n: usize, alpha: usize, a: *const usize, lda: usize, b: *const usize, ldb: usize, count: usize) {
        require((1..1 << 16).contains(&count), "a batch is empty, or too large for a grid");
        require(side == 0 || op == 0 || n <= 64, "trsmBatched would keep a part of its workspace");
        let [a, b] = [a, b].map(|list| {
            claim(call.stream, list.addr(), count * size_of::<usize>());
            // SAFETY: it was claimed.
            unsafe { std::slice::from_raw_parts(list, count) }
        });
        for (&a, &b) in a.iter().zip(b) {
            call.trsm([side, fill, op, diagonal], [m, n], alpha, [a, lda], [b, ldb]);
        }
    }

    [F32 cublasSgeam_64, F64 cublasDgeam_64, C32 cublasCgeam_64, C64 cublasZgeam_64]
    (op_a: u32, op_b: u32, m: usize, n: usize, alpha: usize, a: usize, lda: usize, beta: usize, b: usize, ldb: usize, c: usize, ldc: usize) {
        let (a, b) = (call.general(op_a, a, lda, m, n), call.general(op_b, b, ldb, m, n));
        let sum = |i, j| scaled(call.scalar(alpha), || a(i, j)) + scaled(call.scalar(beta), || b(i, j));
        call.matrix(c, ldc, m, n).assign(m, n, sum);
    }
}

impl Call {
    /// A matrix is its address and its leading dimension.
    fn trsm(
        self,
        options: [u32; 4],
        [m, n]: [usize; 2],
        alpha: usize,
        a: [usize; 2],
        b: [usize; 2],
    ) {
        let a = self.square(a[0], a[1], if options[0] == LEFT { m } else { n });
        triangular(true, options, [m, n], self.scalar(alpha), a, self.matrix(b[0], b[1], m, n));
    }
}
