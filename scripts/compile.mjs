import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { joinAgent } from './agent.mjs';
import { buildHot } from './hot.mjs';
import { joinPush } from './push.mjs';
import { importVendored, vendor } from './vendor.mjs';

export const projectDir = fileURLToPath(new URL('..', import.meta.url));

/** Turns the sources into the JavaScript in dist/, file for file. */
export async function compile() {
  const options = {
    absWorkingDir: projectDir,
    outbase: '.',
    outdir: 'dist',
    format: 'esm',
    platform: 'node',
    target: 'node20',
  };
  await build({
    ...options,
    entryPoints: ['src/**/*.ts', 'machines/**/*.ts'],
    plugins: [importVendored(projectDir)],
  });
  await vendor(projectDir);
  // Every start of an app waits for its preload, and Node takes about a millisecond for each file.
  await build({ ...options, entryPoints: ['src/engines/process/child/preload.ts'], bundle: true });
  await joinAgent(projectDir);
  await joinPush(projectDir);
  await buildHot(projectDir);
  const cli = path.join(projectDir, 'dist/src/cli/main.js');
  if (fs.existsSync(cli)) fs.chmodSync(cli, 0o755);
}
