// `npm run compat`: this checkout against the last release. `npm test` leaves it out, since it needs the
// repository's history and, the first time, the npm registry.
import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...base.test,
    include: ['test/compat/*.compat.js'],
    globalSetup: [...base.test.globalSetup, 'test/compat/release.js'],
  },
});
