import { expect, onTestFinished, test, vi } from 'vitest';
import { showProgress } from '../../src/cli/shared/progress.ts';

test('a push that is asked again for the same reason says so once', () => {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const show = showProgress(false);
  for (const reason of ['no store', 'no store', 'no leader', 'no leader'])
    show({ type: 'retry', data: { key: 'k', reason } });
  expect(write.mock.calls.join('').match(/no \w+/g)).toEqual(['no store', 'no leader']);
});
