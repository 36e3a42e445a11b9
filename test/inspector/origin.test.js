import { expect, test } from 'vitest';
import { repository } from '../origin/support.js';
import { writeFiles } from '../support/folder.js';
import { poll, skipChromium, visit } from './browser.js';
import { fleet } from './support.js';

test.skipIf(skipChromium)('the page and its rollback dialog show where code came from, as text', async () => {
  const { dir, first } = repository({ 'app.js': 'export const version = 1;' });
  const { orchestrator, registry, join } = await fleet();
  await join('web');
  await registry.push(dir, { message: 'Round <b>down</b>' });
  writeFiles(dir, { 'app.js': 'export const version = 2;' });
  await registry.push(dir, { message: 'Round up' });
  const { page, texts } = await visit(orchestrator.inspectorUrl);
  await texts('body').toEqual([expect.stringContaining('Round up')]);
  await page
    .getByRole('button', { name: /^Roll back/ })
    .first()
    .click();
  const dialog = () => page.getByRole('dialog').innerText();
  for (const words of [first.slice(0, 7), 'main', 'Ada Løvelace', 'Round <b>down</b>'])
    await poll(dialog).toContain(words);
});
