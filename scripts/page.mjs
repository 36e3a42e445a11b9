import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { projectDir } from './compile.mjs';

const outDir = path.join(projectDir, 'dist/inspector');
const stampFile = path.join(outDir, '.sources');
const sources = ['inspector', 'machines', 'src/model', 'src/feed', 'src/protocol'];
const fonts = ['@fontsource-variable/inter', '@fontsource-variable/jetbrains-mono'];
const read = (...parts) => fs.readFileSync(path.resolve(projectDir, ...parts), 'utf8');

function digestOfSources() {
  const hash = createHash('sha256').update(read('package-lock.json')).update(read('scripts/page.mjs'));
  for (const dir of sources) {
    for (const entry of fs.readdirSync(path.join(projectDir, dir), {
      recursive: true,
      withFileTypes: true,
    })) {
      if (entry.isFile()) hash.update(entry.name).update(read(entry.parentPath, entry.name));
    }
  }
  return hash.digest('hex');
}

/** Builds the inspector's page into dist/inspector, unless it is there and its sources are unchanged. */
export async function buildPage() {
  const stamp = digestOfSources();
  if (fs.existsSync(stampFile) && read(stampFile) === stamp) return;
  const { build } = await import('vite');
  await build({
    configFile: false,
    root: path.join(projectDir, 'inspector'),
    // Relative links hold under any path that the orchestrator is mounted at.
    base: './',
    logLevel: 'warn',
    build: {
      outDir,
      emptyOutDir: true,
      // The page's content security policy allows no inline font or script.
      assetsInlineLimit: 0,
      modulePreload: false,
      // XState's `and` and `not` are known by the names of their functions.
      rolldownOptions: { output: { keepNames: true } },
      license: { fileName: 'licenses.txt' },
    },
  });
  // Vite lists the code that it bundles, and not the files that it copies.
  const notices = fonts.map((name) => `\n## ${name}\n\n${read('node_modules', name, 'LICENSE')}`);
  const { repository } = JSON.parse(read('node_modules/elkjs/package.json'));
  notices.push(`\nelkjs is included unmodified, under the EPL-2.0. Its source: ${repository.url}\n`);
  fs.appendFileSync(path.join(outDir, 'licenses.txt'), notices.join(''));
  fs.writeFileSync(stampFile, stamp);
}
