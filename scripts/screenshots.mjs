// Runs a small fleet and photographs the inspector. Build first.
//   node scripts/screenshots.mjs                     rewrites inspector.png and canary.png in docs/images
//   node scripts/screenshots.mjs <folder> [engine]   writes each view there, light and dark, at three sizes
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createOrchestrator } from 'rootswap';
import { launchChromium } from './chromium.mjs';
import { projectDir } from './compile.mjs';
import { shops } from './shops.mjs';

const [outDir, engine = 'node'] = process.argv.slice(2);
if (!shops[engine]) throw new Error(`The engine is one of ${Object.keys(shops).join(', ')}.`);
const sizes = [
  { width: 1366, height: 650 },
  { width: 390, height: 844 },
  { width: 1440, height: 900 },
];
if (outDir) fs.mkdirSync(outDir, { recursive: true });
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-'));
const orchestrator = await createOrchestrator({
  dataDir: path.join(scratch, 'data'),
  port: 0,
  leaseMs: 120_000,
});
const registry = orchestrator.registry('shop');
const refused = (error) => console.log(`Refused: ${error.message}`);
const browser = await launchChromium();
try {
  const shop = await shops[engine](registry, scratch);
  const push = (change, options) => shop.push(change, options).catch(refused);
  const page = await browser.newPage({ viewport: sizes.at(-1), deviceScaleFactor: outDir ? 1 : 1.5 });
  page.on('pageerror', (error) => console.error(error));
  await page.goto(orchestrator.inspectorUrl);
  await page.locator('[data-state=staging]').waitFor({ timeout: 120_000 });

  const shoot = async (name, route) => {
    await page.evaluate((hash) => void (globalThis.location.hash = hash), route);
    await page.waitForTimeout(outDir ? 300 : 1500);
    await page
      .getByText(/Laying out…|Loading…/)
      .first()
      .waitFor({ state: 'detached' });
    if (!outDir) return page.screenshot({ path: path.join(projectDir, 'docs/images', `${name}.png`) });
    for (const size of sizes) {
      await page.setViewportSize(size);
      for (const colorScheme of ['light', 'dark']) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({
          path: path.join(outDir, `${engine}-${name}-${size.width}-${colorScheme}.png`),
        });
      }
    }
  };

  await push({});
  await push({ tax: 0.21 });
  await registry.rollback();
  await push({ broken: true });
  if (outDir) {
    await shoot('failure', '');
    await shoot('refused', 'view=pushes');
  }
  await push({ discount: 0.08 });
  await shop.pin();
  await push({ discount: 0.1 });
  const traffic = setInterval(() => shop.call().catch(() => {}), shop.callEveryMs).unref();
  await sleep(2500);
  await shoot('inspector', '');
  if (outDir) {
    await shoot('target', 'target=web-1');
    await shoot('scheduler', 'chart=scheduler');
    await shoot('push', 'view=pushes');
    await shoot('generations', 'view=generations');
    await shoot('draining', 'view=generations&generation=5');
    await shop.dispatch?.();
    await shoot('orders', 'view=orders');
    await shoot('events', 'view=events');
    await page.keyboard.press('1');
    await page.getByRole('button', { name: 'Roll back…' }).click();
    await shoot('rollback', '');
    await page.keyboard.press('Escape');
  }

  const patient = { slowMs: outDir ? 5000 : undefined, maxStallMs: 30_000 };
  const trial = push(
    { discount: 0.12 },
    { canary: { ...patient, steps: [10, 25, 50], stepMs: outDir ? 4000 : 12_000, manual: !!outDir } },
  );
  await page.evaluate(() => void (globalThis.location.hash = 'view=canary'));
  const begun = page.getByText(outDir ? 'It takes 10%' : 'It takes 25%').waitFor({ timeout: 120_000 });
  await Promise.race([begun.catch(() => {}), trial]);
  await sleep(5000);
  await shoot('canary', 'view=canary');
  await registry.canary.abort().catch(refused);
  await trial;
  if (outDir) {
    await push({ failing: true }, { canary: patient });
    await shoot('canary-failed', 'view=canary');
    await push({ failing: true });
    await sleep(2500);
    await shoot('failing', '');
    clearInterval(traffic);
    await page.getByRole('button', { name: 'Sign out' }).click();
    await shoot('sign-in', '');
  }
  clearInterval(traffic);
} finally {
  await browser.close();
  await orchestrator.close();
  fs.rmSync(scratch, { recursive: true });
}
