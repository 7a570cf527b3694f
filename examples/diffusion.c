/* Heat spreading over a plate: tensim run diffusion.c -D n=256 -D steps=10 */
void diffuse(int n, int steps, float rate, float u[n][n]) {
  float flux[n][n];
#pragma scop
  for (int t = 0; t < steps; t++) {
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        flux[i][j] = u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j];
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        u[i][j] += rate * flux[i][j];
  }
#pragma endscop
}
