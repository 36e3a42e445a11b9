import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { bslFolder } from '../../src/bsl.js';
import { Platform } from '../bsl/platform/index.js';
import { serve, target } from '../bsl/support.js';
import { folder } from '../support/folder.js';

const project = fileURLToPath(new URL('../..', import.meta.url));
const page = fs.readFileSync(path.join(project, 'docs/engines.md'), 'utf8');
const blocks = (language) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 'gs'))].map(([, code]) => code);

test.each(blocks('js').map((code, index) => [index + 1, code]))(
  'example %i of docs/engines.md prints what its comments say',
  async (_, code) => {
    const cwd = folder({
      'example.mjs': code,
      'Расчет.epf': 'Функция Сумма(А, Б) Экспорт Возврат А + Б; КонецФункции',
    });
    fs.mkdirSync(path.join(cwd, 'node_modules'));
    fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'), 'junction');
    const env = { ...process.env, EXECUTOR_URL: await serve(new Platform().execute) };
    const { stdout } = await promisify(execFile)(process.execPath, ['example.mjs'], {
      cwd,
      env,
      timeout: 110_000,
    });
    expect(stdout.trimEnd().split('\n')).toEqual([...code.matchAll(/; \/\/ (.*)/g)].map(([, said]) => said));
  },
);

test('the folder, module and caller of docs/engines.md work together', async () => {
  const [, module, caller] = blocks('bsl');
  const dir = folder({
    'rootswap.bsl.json': blocks('json')[0],
    'Расчет.epf': module,
    'build/taxes.epf': 'Функция Сбор() Экспорт Возврат 10; КонецФункции',
  });
  const { platform, push } = await target();
  await push(bslFolder(dir));
  expect(platform.run(caller)).toBe(15);
});
