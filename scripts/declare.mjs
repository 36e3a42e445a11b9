import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { projectDir } from './compile.mjs';
import { declareHot } from './hot.mjs';
import { withVendored } from './vendor.mjs';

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
  keepReachable(require);
  declareHot(projectDir);
}

/** Leaves the declarations that an entry leads to, with those of zod that they need beside them. */
function keepReachable(require) {
  const ts = require('typescript');
  const dist = path.join(projectDir, 'dist');
  const zod = path.dirname(require.resolve('zod/package.json'));
  const entries = Object.values(require('../package.json').exports).flatMap(({ types }) => types ?? []);
  const program = ts.createProgram(
    entries.map((file) => path.join(projectDir, file)),
    { module: ts.ModuleKind.NodeNext, noLib: true, types: [] },
  );
  const reached = new Set(program.getSourceFiles().map(({ fileName }) => path.resolve(fileName)));
  for (const name of fs.readdirSync(dist, { recursive: true }).filter((name) => name.endsWith('.d.ts'))) {
    const file = path.join(dist, name);
    const zodTypes = (specifier) => `vendor/${specifier}/index.js`;
    if (reached.has(file))
      fs.writeFileSync(file, withVendored(fs.readFileSync(file, 'utf8'), file, dist, zodTypes));
    else fs.rmSync(file);
  }
  // zod's CommonJS declarations need `esModuleInterop`, so their ES module twins are taken.
  for (const file of [...reached].filter((file) => file.startsWith(zod + path.sep))) {
    const name = path.relative(zod, file).replace(/\.d\.cts$/, '.d.ts');
    fs.cpSync(path.join(zod, name), path.join(dist, 'vendor/zod', name));
  }
}
