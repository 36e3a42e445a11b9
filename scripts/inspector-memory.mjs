// Pushes again and again with the inspector open in Chromium, and prints the heaps of the orchestrator and the page.
//   npm run build && node --expose-gc scripts/inspector-memory.mjs [pushes]
// It exits with 1 if either heap grows by more than a tenth over the second half.
import { fork } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, createOrchestrator } from 'rootswap';
import { connect } from 'rootswap/agent';
import { launchChromium } from './chromium.mjs';

const views = 5;
const samples = 10;
/** More than are retained, so each has been released before it comes round again. */
const versions = 40;
const megabytes = (bytes) => Math.round(bytes / 1e5) / 10;

async function measure(pushes) {
  if (!globalThis.gc || !(pushes >= 100 && pushes <= 100_000 && pushes % samples === 0)) {
    throw new Error('Run it with --expose-gc, and with 100 to 100,000 pushes in a multiple of 10.');
  }
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-'));
  const logic = path.join(dir, 'logic');
  fs.mkdirSync(logic);
  const orchestrator = await createOrchestrator({
    dataDir: path.join(dir, 'data'),
    port: 0,
    leaseMs: 60_000,
  });
  const registry = orchestrator.registry('shop');
  const env = {
    ROOTSWAP_URL: orchestrator.url,
    ROOTSWAP_TOKEN: await orchestrator.createToken({ role: 'agent' }),
  };
  // In a process of its own, so that the code it loads is not counted as the orchestrator's.
  const target = fork(fileURLToPath(import.meta.url), ['--target'], { env });
  const browser = await launchChromium();
  try {
    const bundles = [];
    while (bundles.length < versions) {
      fs.writeFileSync(path.join(logic, 'app.js'), `export const version = () => ${bundles.length};`);
      bundles.push(await build(logic));
    }
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, reducedMotion: 'reduce' });
    page.setDefaultTimeout(300_000);
    const devtools = await page.context().newCDPSession(page);
    await page.goto(orchestrator.inspectorUrl);
    await page.locator('[data-state=staging]').waitFor();
    const rows = [];
    for (let done = 1; done <= pushes; done++) {
      await registry.push(bundles[done % versions]);
      if (done % 200 === 100) await page.keyboard.press(String(1 + (Math.floor(done / 200) % views)));
      if (done % (pushes / samples) !== 0) continue;
      await page.keyboard.press('1');
      await page.getByText(`Generation ${done} runs on 1 target`).waitFor();
      await devtools.send('HeapProfiler.collectGarbage');
      globalThis.gc();
      rows.push({
        pushes: done,
        orchestratorMB: megabytes(process.memoryUsage().heapUsed),
        pageMB: megabytes((await devtools.send('Runtime.getHeapUsage')).usedSize),
        pageNodes: (await devtools.send('Memory.getDOMCounters')).nodes,
      });
      console.log(JSON.stringify(rows.at(-1)));
    }
    const grown = ['orchestratorMB', 'pageMB'].filter(
      (heap) => rows.at(-1)[heap] > rows[samples / 2 - 1][heap] * 1.1,
    );
    console.log(grown.length > 0 ? `Not flat: ${grown.join(', ')}.` : 'Both are flat.');
    process.exitCode = Number(grown.length > 0);
  } finally {
    target.kill();
    await browser.close();
    await orchestrator.close();
    fs.rmSync(dir, { recursive: true });
  }
}

if (process.argv[2] === '--target') {
  await connect({ registry: 'shop', name: 'web-1' });
  process.on('disconnect', () => process.exit());
} else await measure(Number(process.argv[2] ?? 10_000));
