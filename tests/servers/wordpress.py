"""Debian's WordPress on loopback, with a database of its own and no way to reach other hosts."""

import getpass
import json
import shutil
import subprocess
from contextlib import contextmanager

from tests.servers.processes import free_port, program, running, wait_for

CONFIGURATION = """<?php
foreach (json_decode(file_get_contents(__DIR__ . '/constants.json')) as $name => $value)
    define($name, $value);
$table_prefix = 'wp_';
$GLOBALS['wp_filter']['pre_http_request'][10][] = [
    'function' => fn () => new WP_Error('closed', 'No requests leave this test.'), 'accepted_args' => 0,
];
function wp_mail() { return false; }
require_once ABSPATH . 'wp-settings.php';
"""
INSTALL = """
define('WP_INSTALLING', true);
require 'wp-load.php';
require 'wp-admin/includes/upgrade.php';
require_once 'wp-admin/includes/bookmark.php';
[, $title, $side_bar] = $argv;
wp_install($title, 'owner', 'owner@blog.test', true, '', wp_generate_password());
update_option('permalink_structure', '/%postname%/');
update_option('link_manager_enabled', 1);
$roll = wp_insert_term('Blogroll', 'link_category')['term_id'];
delete_option('rewrite_rules');
foreach (array_slice($argv, 3) as $number => $url)
    wp_insert_link(['link_name' => "Blog $number", 'link_url' => $url, 'link_category' => [$roll]]);
update_option('widget_links', [1 => ['name' => true], '_multiwidget' => 1]);
update_option('sidebars_widgets', ['sidebar-1' => $side_bar ? ['links-1'] : [], 'array_version' => 3]);
"""


@contextmanager
def running_mariadb(folder):
    """Yield its socket."""
    socket, log = folder / "db.sock", folder / "mariadb.log"
    options = ["--no-defaults", f"--datadir={folder / 'db'}", f"--user={getpass.getuser()}"]
    subprocess.run([program("mariadb-install-db"), *options], check=True, capture_output=True)
    serve = [program("mariadbd"), *options, "--skip-networking", "--skip-grant-tables", f"--socket={socket}"]
    with running(serve, log) as process:
        wait_for("ready for connections", log, process)
        yield socket


@contextmanager
def running_wordpress(folder, socket, url, blogroll, side_bar):
    """`url` is one from `free_url`. Without the side bar, only the OPML file shows the blogroll."""
    shutil.copytree("/usr/share/wordpress", folder, ignore=lambda *_: [".htaccess"])
    create = [program("mariadb"), "--no-defaults", "-S", socket, "-e", f"CREATE DATABASE {folder.name}"]
    subprocess.run(create, check=True)
    constants = {
        **{"DB_HOST": f"localhost:{socket}", "DB_NAME": folder.name, "DB_USER": "test", "DB_PASSWORD": ""},
        **{"WP_HOME": url, "WP_SITEURL": url, "WP_DEFAULT_THEME": "twentytwentyone", "DISABLE_WP_CRON": True},
    }
    (folder / "constants.json").write_text(json.dumps(constants))
    (folder / "wp-config.php").write_text(CONFIGURATION)
    host, php, log = url.removeprefix("http://"), program("php"), folder / "php.log"
    install = [php, "-r", INSTALL, "--", folder.name, "1" if side_bar else "", *blogroll]
    subprocess.run(install, cwd=folder, env={"HTTP_HOST": host}, check=True)
    with running([php, "-S", host], log, cwd=folder) as process:
        wait_for("started", log, process)
        yield


def free_url():
    return f"http://127.0.0.1:{free_port()}"
