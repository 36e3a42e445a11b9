import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { joinAgent } from './agent.mjs';

export const projectDir = fileURLToPath(new URL('..', import.meta.url));

/** Turns the sources into the JavaScript in dist/, file for file. */
export async function compile() {
  await build({
    absWorkingDir: projectDir,
    entryPoints: ['src/**/*.ts', 'machines/**/*.ts'],
    outbase: '.',
    outdir: 'dist',
    format: 'esm',
    platform: 'node',
    target: 'node20',
  });
  await joinAgent(projectDir);
  const cli = path.join(projectDir, 'dist/src/cli/main.js');
  if (fs.existsSync(cli)) fs.chmodSync(cli, 0o755);
}
