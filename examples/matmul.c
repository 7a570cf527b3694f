/* C = A B, written as in Figure 2 of the paper on mixed-precision matmul (He et al., 2024). */
#ifndef M
#define M 256
#endif
#ifndef N
#define N 256
#endif
#ifndef K
#define K 256
#endif

void matmul(double C[M][N], double A[M][K], double B[K][N]) {
  int i, j, k;
#pragma scop
  for (i = 0; i < M; i++)
    for (j = 0; j < N; j++)
      C[i][j] = 0;
  for (i = 0; i < M; i++)
    for (j = 0; j < N; j++)
      for (k = 0; k < K; k++)
        C[i][j] = C[i][j] + A[i][k] * B[k][j];
#pragma endscop
}
