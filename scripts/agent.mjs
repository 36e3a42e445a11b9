// `rootswap/agent` as one file, which loads in a fraction of the time and memory of its parts. Bundlers are
// given the parts instead, by the "module" condition of package.json.
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const outfile = 'dist/src/agent/joined.js';

const shortcuts = (projectDir) => ({
  name: 'shortcuts',
  setup({ onResolve, onLoad }) {
    // They stay the user's to upgrade. Importing CommonJS would have Node scan its text for exports.
    onResolve({ filter: /^(ws|xstate)$/ }, ({ path }) => ({ path, namespace: 'required' }));
    onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: `module.exports = load(${JSON.stringify(path)});`,
    }));
    // What loads on demand stays apart, so a process has one Node engine however it came by its agents.
    // So does pin.js: a trial extends its class, whose private fields a second copy could not reach.
    onResolve({ filter: /^\./ }, ({ kind, path: file, resolveDir }) => {
      const relative = path.relative(path.join(projectDir, 'src/agent'), path.join(resolveDir, file));
      if (kind !== 'dynamic-import' && relative !== 'pin.js') return undefined;
      return { path: `./${relative.replaceAll(path.sep, '/')}`, external: true };
    });
  },
});

function zodNotice(projectDir) {
  const licence = fs.readFileSync(path.join(projectDir, 'node_modules/zod/LICENSE'), 'utf8');
  return `/*! This file includes parts of zod.\n\n${licence}*/`;
}

export async function joinAgent(projectDir) {
  const banner = [
    zodNotice(projectDir),
    "const load = process.getBuiltinModule('node:module').createRequire(import.meta.url);",
  ];
  await build({
    absWorkingDir: projectDir,
    entryPoints: ['src/agent/index.ts'],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    banner: { js: banner.join('\n') },
    plugins: [shortcuts(projectDir)],
  });
}
