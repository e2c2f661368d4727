import { execFileSync } from "node:child_process";

export const inFolder = (folder: string, script: string) =>
  execFileSync("bash", ["-ec", script], { cwd: folder, encoding: "utf8", maxBuffer: 2 ** 26 });

/** Fills a folder with each kind of thing that a volume can hold. Only root can give files away. */
export const fillWithOddities = (folder: string) =>
  inFolder(
    folder,
    `mkdir -p odd/deep/er odd/empty && cd odd
    echo one >deep/er/file; ln deep/er/file hard; ln -s /etc/passwd absolute; ln -s deep/er relative; mkfifo pipe
    printf x >"$(printf 'not \\xff UTF-8,\\nnor one line')"; : >"$(printf 'long%.0s' {1..60})"
    truncate -s 64M sparse; echo middle | dd of=sparse bs=1M seek=20 conv=notrunc status=none
    echo program >setuid
    [ "$(id -u)" != 0 ] || chown -h 70:71 setuid absolute deep . ..
    chmod 4750 setuid; chmod 1777 empty; chmod 750 ..
    touch -h -d '2001-02-03 04:05:06.123456789' hard relative deep empty . ..`,
  );

/** A line for each path with its type, mode, owner, time, links and whether it is sparse, and each file's checksum. */
export const describeTree = (folder: string) =>
  inFolder(
    folder,
    `export LC_ALL=C
    find . ! -type d -printf '%p %y %m %U:%G %T@ %n %l %s\\n' -o -printf '%p %y %m %U:%G %T@\\n' | sort
    find . -type f -size +1M -printf '%p %S\\n' | awk '$NF < 0.5 { print $1, "is sparse" }' | sort
    find . -type f -exec cksum {} + | sort`,
  ).split("\n");
