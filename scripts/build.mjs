// Builds dist/. With --full it starts from nothing and adds the type declarations, as the package needs.
import fs from 'node:fs';
import path from 'node:path';
import { compile, projectDir } from './compile.mjs';
import { declare } from './declare.mjs';
import { buildPage } from './page.mjs';

const full = process.argv.includes('--full');
if (full) fs.rmSync(path.join(projectDir, 'dist'), { recursive: true, force: true });
await compile();
await buildPage();
if (full) declare();
