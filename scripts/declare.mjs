import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { projectDir } from './compile.mjs';
import { declareHot } from './hot.mjs';

// TypeScript loads neither unless a project asks, and the declarations need both.
const references = '/// <reference types="node" />\n/// <reference lib="esnext.disposable" />\n';

/** Adds the type declarations to dist/. */
export function declare() {
  const require = createRequire(import.meta.url);
  const tsc = require.resolve('typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--emitDeclarationOnly'], { cwd: projectDir, stdio: 'inherit' });
  for (const { types } of Object.values(require('../package.json').exports)) {
    const file = types && path.join(projectDir, types);
    if (file) fs.writeFileSync(file, references + fs.readFileSync(file, 'utf8'));
  }
  declareHot(projectDir);
}
