// Runs test262's module-code tests through the build and the engine.
// Usage, after `npm run build`: node test/loader/test262.mjs <a checkout of tc39/test262>
import fs from 'node:fs';
import path from 'node:path';
import vm from 'node:vm';
import { build } from '../../dist/src/build/index.js';
import { nodeEngine } from '../../dist/src/engines/node/index.js';
import { drive } from './drive.js';

const checkout = process.argv[2];
if (!checkout) throw new Error('Name a checkout of test262.');
const suite = path.resolve(checkout, 'test/language/module-code');
const read = (...parts) => fs.readFileSync(path.resolve(checkout, ...parts), 'utf8');
const listed = (text, key) => new RegExp(`^${key}: \\[(.*)\\]`, 'm').exec(text)?.[1].split(/,\s*/) ?? [];
const proposal = /source-phase-imports|import-defer|import-text|import-bytes|export-defer/;

async function run(file, text) {
  const flags = listed(text, 'flags');
  for (const name of ['assert.js', 'sta.js', ...listed(text, 'includes')]) {
    vm.runInThisContext(read('harness', name));
  }
  const globals = new Set(Object.keys(globalThis));
  const done = new Promise((resolve) => (globalThis.$DONE = resolve));
  const base = path.dirname(file);
  const engine = nodeEngine({ base });
  let timer;
  try {
    const bundle = await build(base, { entries: [path.basename(file)] });
    await drive(engine).push(bundle, { timeoutMs: 2000 });
    if (!flags.includes('async')) return undefined;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, 2000, 'It never called $DONE.')));
    return await Promise.race([done, late]);
  } catch (error) {
    return error;
  } finally {
    clearTimeout(timer);
    await engine.close();
    for (const key of Object.keys(globalThis)) if (!globals.has(key)) delete globalThis[key];
  }
}

function passed(text, error) {
  const [, phase, type] = /^negative:\s+phase: (\w+)\s+type: (\w+)/m.exec(text) ?? [];
  if (phase === undefined) return error === undefined;
  if (phase === 'runtime')
    return error?.code === 'evaluation-failed' && error.cause?.constructor.name === type;
  return error?.code === 'build-failed' || error?.code === 'link-failed';
}

// The suite's .js files are modules, which Node and the build learn from this file.
fs.writeFileSync(path.join(suite, 'package.json'), '{ "type": "module" }');
process.on('unhandledRejection', () => {});
let total = 0;
let failed = 0;
for (const name of fs.readdirSync(suite, { recursive: true }).sort()) {
  if (!name.endsWith('.js') || name.includes('_FIXTURE')) continue;
  const text = read(suite, name);
  if (listed(text, 'features').some((feature) => proposal.test(feature))) continue;
  total++;
  const error = await run(path.join(suite, name), text);
  if (passed(text, error)) continue;
  failed++;
  console.log(`${name}: ${error?.message ?? error ?? 'It was accepted.'}`);
}
console.log(`${total - failed} of ${total} passed on Node ${process.versions.node}.`);
