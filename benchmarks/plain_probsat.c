/* probSAT for 3-SAT, implemented directly from the paper: the baseline of `python -m benchmarks.flips`.
 * Usage: plain_probsat FILE FLIPS. Prints the flip count and the CPU seconds. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
  FILE *file = argc == 3 ? fopen(argv[1], "r") : NULL;
  int n, m, zero, violations = 0;
  if (!file || fscanf(file, "p cnf %d %d", &n, &m) != 2) return 1;
  int(*clauses)[3] = malloc(m * sizeof *clauses);
  int *counts = (int *)calloc(2 * n + 1, sizeof(int)) + n;
  int **occurs = (int **)calloc(2 * n + 1, sizeof(int *)) + n;
  int *true_literals = calloc(m, sizeof(int));
  int *violated = malloc(m * sizeof(int)), *positions = malloc(m * sizeof(int));
  char *values = malloc(n + 1);
  for (int v = 1; v <= n; v++) values[v] = rand() % 2;
  for (int c = 0; c < m; c++) {
    if (fscanf(file, "%d %d %d %d", clauses[c], clauses[c] + 1, clauses[c] + 2, &zero) != 4) return 1;
    for (int i = 0; i < 3; i++) {
      int literal = clauses[c][i];
      occurs[literal] = realloc(occurs[literal], (counts[literal] + 1) * sizeof(int));
      occurs[literal][counts[literal]++] = c;
      true_literals[c] += values[abs(literal)] == (literal > 0);
    }
    if (!true_literals[c]) positions[c] = violations, violated[violations++] = c;
  }
  double weights[1024], scores[3];
  for (int b = 0; b < 1024; b++) weights[b] = pow(0.9 + b, -2.06);

  long flips = 0, max_flips = atol(argv[2]);
  clock_t start = clock();
  for (; violations && flips < max_flips; flips++) {
    int *clause = clauses[violated[rand() % violations]];
    double total = 0;
    for (int i = 0; i < 3; i++) {
      int breaks = 0;
      for (int j = 0; j < counts[-clause[i]]; j++) breaks += true_literals[occurs[-clause[i]][j]] == 1;
      scores[i] = total += weights[breaks];
    }
    double threshold = total * rand() / RAND_MAX;
    int literal = clause[threshold < scores[0] ? 0 : threshold < scores[1] ? 1 : 2];
    values[abs(literal)] ^= 1;
    for (int j = 0; j < counts[literal]; j++) {
      int c = occurs[literal][j];
      if (true_literals[c]++ == 0) {
        int moved = violated[--violations];
        violated[positions[c]] = moved, positions[moved] = positions[c];
      }
    }
    for (int j = 0; j < counts[-literal]; j++) {
      int c = occurs[-literal][j];
      if (--true_literals[c] == 0) positions[c] = violations, violated[violations++] = c;
    }
  }
  printf("%ld %f\n", flips, (double)(clock() - start) / CLOCKS_PER_SEC);
  return 0;
}
