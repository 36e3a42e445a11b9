async function cost(path) {
  const [from, rss] = [performance.now(), process.memoryUsage().rss];
  await import(path);
  return [performance.now() - from, (process.memoryUsage().rss - rss) / 2 ** 20];
}

const [ms, mb] = await cost('../../dist/src/agent/joined.js');
const [engineMs, engineMb] = await cost('../../dist/src/engines/node/index.js');
console.log(JSON.stringify({ ms, mb, engineMs, engineMb }));
