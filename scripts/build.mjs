// Builds dist/. With --full it starts from nothing and adds the type declarations, as the package needs.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { compile, projectDir } from './compile.mjs';
import { buildPage } from './page.mjs';

const full = process.argv.includes('--full');
if (full) fs.rmSync(path.join(projectDir, 'dist'), { recursive: true, force: true });
await compile();
await buildPage();
if (full) {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--emitDeclarationOnly'], { cwd: projectDir, stdio: 'inherit' });
}
