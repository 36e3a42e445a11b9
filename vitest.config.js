import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.{js,ts}', 'examples/testing/*.test.js'],
    globalSetup: ['test/support/global-setup.js'],
    // Tests wait on conditions, so these only bound a hang.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 10 } },
    maxWorkers: 2,
    // An example imports the built package, which Node loads as it would for a user.
    server: { deps: { external: [/\/dist\/src\//] } },
  },
});
