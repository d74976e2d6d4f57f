# A small single-precision benchmark that a laptop's CPU finishes in seconds.
GlobalParameters:
  MinimumRequiredVersion: 4.33.0
  NumElementsToValidate: 0
  KernelTime: true

BenchmarkProblems:
  - - {OperationType: GEMM, DataType: s, TransposeA: false, TransposeB: false, UseBeta: true, Batched: true}
    - BenchmarkCommonParameters:
        - KernelLanguage: [Assembly]
      ForkParameters:
        - WorkGroup: [[16, 16, 1]]
        - ThreadTile: [[4, 4], [8, 8]]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Range: [[128, 128, 512], 0, [1], [256]]
            - Exact: [1024, 64, 1, 1024]
            - Exact: [64, 64, 32, 64]
  - - {OperationType: GEMM, DataType: s, TransposeA: true, TransposeB: false, UseBeta: true, Batched: true}
    - BenchmarkCommonParameters:
        - KernelLanguage: [Assembly]
      ForkParameters:
        - WorkGroup: [[16, 16, 1]]
        - ThreadTile: [[4, 4], [8, 8]]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Range: [[768], [32, 32, 128], [1], [768]]
            - Exact: [3072, 128, 1, 768]
            - Exact: [128, 128, 12, 64]
