// `rootswap/hot` as CommonJS, since Jest's `require` loads no ES module. The ES entry only passes those exports
// on, so a process that loads both has one set of state.
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

export async function buildHot(projectDir) {
  const options = {
    absWorkingDir: projectDir,
    entryPoints: ['src/hot/index.ts'],
    outfile: 'dist/src/hot/index.cjs',
    bundle: true,
    platform: 'node',
    target: 'node20',
  };
  await build({ ...options, format: 'cjs' });
  // `export *` would pass on `__esModule` too, and only an ES build lists the names.
  const { metafile } = await build({ ...options, format: 'esm', write: false, metafile: true });
  const names = metafile.outputs[options.outfile].exports.join(', ');
  const entry = `export { ${names} } from './index.cjs';\n`;
  fs.writeFileSync(path.join(projectDir, 'dist/src/hot/index.mjs'), entry);
}

/** Under `"module": "node16"`, CommonJS may take types from an ES module only if it says so. */
export function declareHot(projectDir) {
  const types = fs.readFileSync(path.join(projectDir, 'dist/src/hot/index.d.ts'), 'utf8');
  fs.writeFileSync(
    path.join(projectDir, 'dist/src/hot/index.d.cts'),
    types.replace(/^((?:im|ex)port type .* from '.*');$/gm, "$1 with { 'resolution-mode': 'import' };"),
  );
}
