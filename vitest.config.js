import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.{js,ts}'],
    globalSetup: ['test/support/global-setup.js'],
    // Tests wait on conditions, so these only bound a hang.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 10 } },
    maxWorkers: 2,
  },
});
