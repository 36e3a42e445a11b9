// Runs a small fleet and photographs the inspector. Build first.
//   node scripts/screenshots.mjs                      rewrites inspector.png and canary.png in docs/images
//   node scripts/screenshots.mjs <folder> [targets]   writes each view there, light and dark, and the canary's on a phone too
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createOrchestrator } from 'rootswap';
import { launchChromium } from './chromium.mjs';
import { projectDir } from './compile.mjs';

const [outDir, size = 6] = process.argv.slice(2);
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-'));
const logic = path.join(scratch, 'logic');
fs.mkdirSync(logic);

const pricing = (rate, last = '') => `import { round } from './money.js';
import { taxOn } from './tax.js';
import rules from './rules.json';

export function quote(items) {
  const net = items.reduce((sum, item) => sum + item.price, 0);
  const discount = net > rules.threshold ? net * ${rate} : 0;
  return round(net - discount + taxOn(net - discount));
}
${last}`;
const files = {
  'app.js': `export * from './checkout.js';\nexport * from './catalog.js';\n`,
  'checkout.js': `import { randomUUID } from 'node:crypto';
import { quote } from './pricing.js';
export const checkout = (items) => ({ id: randomUUID(), total: quote(items) });\n`,
  'catalog.js': `import { round } from './money.js';\nexport const price = (cents) => round(cents / 100);\n`,
  'money.js': 'export const round = (amount) => Math.round(amount * 100) / 100;\n',
  'tax.js': 'export const taxOn = (net) => net * 0.2;\n',
  'rules.json': '{ "threshold": 100 }\n',
  'pricing.js': pricing(0.05),
  'invoices.js': `export async function reissue(total, order) {
  for (let done = order.state ?? 0; done < total; done++) {
    await new Promise((resolve) => setTimeout(resolve, 200));
    order.progress({ done: done + 1, total });
    await order.checkpoint(done + 1);
  }
}\n`,
};

const orchestrator = await createOrchestrator({
  dataDir: path.join(scratch, 'data'),
  port: 0,
  leaseMs: 120_000,
});
const registry = orchestrator.registry('shop');
const push = (changes, options) => {
  for (const [name, text] of Object.entries(changes)) fs.writeFileSync(path.join(logic, name), text);
  return registry.push(logic, options).catch((error) => console.log(`Refused: ${error.message}`));
};
const browser = await launchChromium();
try {
  const agents = [];
  for (let n = 1; n <= size; n++) {
    agents.push(await registry.attach({ name: `${n % 3 ? 'web' : 'worker'}-${n}`, closeTimeoutMs: 10 }));
  }
  const page = await browser.newPage({
    viewport: { width: 1440, height: 900 },
    deviceScaleFactor: outDir ? 1 : 1.5,
  });
  page.on('pageerror', (error) => console.error(error));
  await page.goto(orchestrator.inspectorUrl);
  await page.locator('[data-state=staging]').waitFor();

  await push(files);
  await push({ 'tax.js': 'export const taxOn = (net) => net * 0.21;\n' });
  await registry.rollback();
  await push({ 'pricing.js': pricing(0.08, 'export const cap = rules.limits.discount;\n') });
  await push({ 'pricing.js': pricing(0.08), 'tax.js': files['tax.js'] });
  agents[2].pin({ label: 'nightly export' });
  agents[0].pin({ label: 'GET /orders/stream' });
  await push({ 'pricing.js': pricing(0.1) });

  const shoot = async (name, route, file = path.join(outDir, name)) => {
    await page.evaluate((hash) => void (globalThis.location.hash = hash), route);
    await page.waitForTimeout(1500);
    await page.getByText('Laying out…').first().waitFor({ state: 'detached' });
    for (const colorScheme of outDir ? ['light', 'dark'] : ['light']) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: outDir ? `${file}-${colorScheme}.png` : `${file}.png` });
    }
  };
  await shoot('overview', '', outDir ? undefined : path.join(projectDir, 'docs/images/inspector'));
  if (outDir) {
    await shoot('target', 'target=worker-3');
    await shoot('push', 'view=pushes');
    await shoot(
      'refused',
      `view=pushes&push=${(await registry.history()).find(({ failure }) => failure).key}`,
    );
    await shoot('generations', 'view=generations');
    await shoot('draining', 'view=generations&generation=5');
    for (const id of ['invoices-october', 'invoices-november']) {
      await registry.dispatch({ id, module: 'invoices', export: 'reissue', args: [200] });
    }
    await registry.hold('invoices-october');
    await shoot('orders', 'view=orders&order=invoices-october');
    await shoot('events', 'view=events');
    await page.keyboard.press('1');
    await page.getByRole('button', { name: 'Roll back…' }).click();
    await shoot('rollback', '');
    await page.keyboard.press('Escape');
  }

  const traffic = setInterval(() => {
    for (const agent of agents) {
      const items = Math.random() < 0.01 ? [null] : [{ price: Math.random() * 200 }];
      const checkout = async (root) => (
        await sleep(4 + Math.random() * 4),
        root.module('app').checkout(items)
      );
      agent.run(checkout).catch(() => {});
    }
  }, 5).unref();
  const shootTrial = async (name) => {
    await shoot(name, 'view=canary', outDir ? undefined : path.join(projectDir, 'docs/images', name));
    if (!outDir) return;
    await page.setViewportSize({ width: 390, height: 1800 });
    await shoot(`${name}-phone`, 'view=canary');
    await page.setViewportSize({ width: 1440, height: 900 });
  };
  const trial = push({ 'pricing.js': pricing(0.12) }, { canary: { steps: [10, 25, 50], stepMs: 12_000 } });
  await page.evaluate(() => void (globalThis.location.hash = 'view=canary'));
  await page.getByText('It takes 25%').waitFor({ timeout: 120_000 });
  await sleep(5000);
  await shootTrial('canary');
  await registry.canary.abort();
  await trial;
  if (outDir) {
    const tax = 'export const taxOn = (net) => net * (net < 150 ? 0.2 : rates.luxury);\n';
    await push({ 'tax.js': tax }, { canary: true });
    await shootTrial('canary-failed');
  }
  clearInterval(traffic);

  if (outDir) {
    await page.getByRole('button', { name: 'Sign out' }).click();
    await shoot('sign-in', '');
  }
} finally {
  await browser.close();
  await orchestrator.close();
  fs.rmSync(scratch, { recursive: true });
}
