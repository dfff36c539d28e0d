list-empty = aucun
unit-days = { $count } { $count ->
        [one] jour
       *[other] jours
    }
unit-hours = { $count } { $count ->
        [one] heure
       *[other] heures
    }
unit-minutes = { $count } { $count ->
        [one] minute
       *[other] minutes
    }
unit-seconds = { $count } { $count ->
        [one] seconde
       *[other] secondes
    }
unit-milliseconds = { $count } ms
unit-pair = { $first } et { $second }
unit-bytes = { $count } { $count ->
        [one] octet
       *[other] octets
    }
unit-size = { $whole },{ $tenths } { $power ->
        [1] Kio
        [2] Mio
        [3] Gio
       *[other] Tio
    }
output-omitted = … { $size } en moins ici : task_output donne le reste …

## Tâches et lots

job-queued = En attente d'une place libre sur { $alias }.
job-connecting = Connexion à { $alias } en cours.
job-timed = En attente de son heure, { $time }, dans { $delay }.
job-after = En attente de la fin de : { $awaited }.
job-canary = En attente du succès { $count ->
        [one] du canari
       *[other] des canaris
    }.
job-turn = En attente de son tour, dans la limite de concurrency du lot.
job-restoring = En attente d'un `convoi restore` mené à son terme.
job-awaiting_approval = En attente d'une personne, qui lance `convoi approve { $id }` ou `convoi deny { $id }`. { $reason }
job-permitted = Approuvé. Le même appel passe désormais, une fois.
job-permit_used = L'approbation a servi.
batch-awaiting_approval = { $count } { $count ->
        [one] tâche attend
       *[other] tâches attendent
    } une personne, qui lance `convoi approve { $id }` ou `convoi deny { $id }`.
approval-question = Un agent demande votre approbation. { $reason }
approval-choice = Approuver ceci, une fois
job-retrying = La tentative { $attempt } démarre dans { $delay }. La précédente a échoué : { $cause }
job-running = En cours sur { $alias } depuis { $duration }.
job-running_step = En cours sur { $alias } depuis { $duration }, à l'étape { $step }.
job-polling = Essais sur { $alias } depuis { $duration }. L'essai { $tries } a échoué : { $cause }
job-rebooting = En attente du retour de { $alias }, depuis { $duration }. { $cause }
job-reverting = Annulation du changement sur { $alias }. { $cause }
job-edited = Modifié sur { $alias }.
job-unedited = C'était déjà le cas sur { $alias }.
warning-reverted = Le changement a été annulé.
warning-diff_cut = Le diff est tronqué.
job-copying = Copie en cours : { $done } sur { $total }, { $files } { $files ->
        [one] fichier
       *[other] fichiers
    } sur { $total_files }, à { $rate }/s.
job-time_left = { $state } Temps restant : { $left }.
job-out_of_reach = { $alias } est injoignable depuis { $since } ({ $duration }). Convoi continue d'essayer, et une commande déjà lancée tourne peut-être encore. { $cause }
job-cancelling = Arrêt en cours sur { $alias }.
job-cancel_kept = L'annulation est retenue et sera appliquée au retour du serveur. { $state }
job-completed = Terminée avec succès sur { $alias } en { $duration }.
job-copied = { $count } { $count ->
        [one] fichier copié
       *[other] fichiers copiés
    } ({ $size }) et { $skipped } { $skipped ->
        [one] ignoré
       *[other] ignorés
    }, en { $duration }.
job-reused = Sur ce total, { $size } étaient déjà là et n'ont pas été envoyés.
job-picked_up = { $count ->
        [0] Aucun nouveau fichier.
        [one] 1 fichier relevé ({ $size }).
       *[other] { $count } fichiers relevés ({ $size }).
    }{ $waiting ->
        [0] {""}
       *[other] {" "}Laissés pour un prochain relevé, car pas encore stables : { $waiting }.
    }
job-deleted = { $count } { $count ->
        [one] fichier supprimé
       *[other] fichiers supprimés
    } de la destination.
job-disk_full = Sa sortie attend sur { $alias }. { $cause } Elle sera récupérée dès qu'il y aura de la place ; une annulation abandonne le reste.
job-waiting_for_room = Elle démarrera dès qu'il y aura de la place. { $cause }
job-failed = Échec sur { $alias }. { $cause }
job-crashed = Le résultat sur { $alias } est inconnu. { $cause }
job-wait_again = L'attente a expiré et la tâche continue : relancez l'appel. { $state }
job-dry_run = Simulation pour { $count } { $count ->
        [one] serveur
       *[other] serveurs
    } : rien n'a été fait.
batch-running = { $ended } { $ended ->
        [one] tâche finie
       *[other] tâches finies
    } sur { $total }, dont { $failed } sans succès.
batch-completed = Terminé avec succès sur { $total } { $total ->
        [one] serveur
       *[other] serveurs
    }.
batch-failed = { $failed } { $failed ->
        [one] tâche sur { $total } n'a pas abouti
       *[other] tâches sur { $total } n'ont pas abouti
    }.
batch-cancelled = Lot annulé. { $completed } { $completed ->
        [one] tâche sur { $total } avait abouti
       *[other] tâches sur { $total } avaient abouti
    }.
batch-workflow_completed = Terminé avec succès : { $completed } { $completed ->
        [one] tâche exécutée
       *[other] tâches exécutées
    }, et { $unneeded } { $unneeded ->
        [one] inutile
       *[other] inutiles
    }.
batch-wait_again = L'attente a expiré et le lot continue : relancez l'appel avec ce cursor. { $state }
blame-job = la tâche { $id } sur { $alias }. { $cause }
blame-listed = la tâche { $id } sur { $alias }, listée plus haut.
cause-same = La même cause que pour { $place }.
cause-see = Voir { $place }.
blame-step = l'étape « { $name } », { $failure }
blame-unknown = { $id } a fini sans succès.
blame-unneeded = { $id } était inutile et n'a jamais tourné.
blame-forgotten = { $id } n'est plus en mémoire, et son résultat est donc inconnu.
pair = { $first } { $second }
reminder-was_running = Rappel : cette tâche tournait depuis { $duration }. Ce rappel n'a plus cours.
reminder-was_pending = Rappel : cette tâche attendait depuis { $duration }. Ce rappel n'a plus cours.
reminder-running = Rappel : cette tâche tourne depuis { $duration }, et sa dernière sortie remonte à { $silence }. Lisez task_output, attendez avec wait_for_task, ou arrêtez-la avec task_cancel.
reminder-silent = Rappel : cette tâche tourne depuis { $duration } et n'a encore rien écrit. Attendez avec wait_for_task, ou arrêtez-la avec task_cancel.
reminder-transfer = Rappel : ce transfert dure depuis { $duration }. { $state } Attendez avec wait_for_task, ou arrêtez-le avec task_cancel.
reminder-pending = Rappel : cette tâche a été soumise il y a { $duration } et ne tourne pas. { $state } Attendez avec wait_for_task, ou retirez-la avec task_cancel.
reminder-batch = { $alias } : { $reminder }

## Avertissements

warning-attached = La commande n'est pas durable et ne survivrait pas à une coupure : { $reason }.
attached-configured = ce serveur est déclaré sans shell POSIX
attached-no_shell = aucun shell POSIX ne répond sur ce serveur ({ $answer })
attached-pty = elle s'exécute dans un terminal
attached-unfit = le serveur ne peut pas héberger son dossier ({ $cause })
warning-background = La commande a laissé un processus en arrière-plan. Ce qu'il écrit désormais n'est pas recueilli.
warning-output_incomplete = La fin de la sortie manque peut-être.
warning-dropped = La sortie a dépassé la plus basse des limites `[limits] job_output` et `[queue] keep_size` : une partie ({ $size }) située avant sa fin n'a pas été conservée.
warning-lossy = Une partie de la sortie n'est pas du { $encoding } valide. task_output avec encoding base64 donne les octets exacts, et l'`encoding` du serveur peut être réglé.
warning-masked = Un secret configuré figurait dans la sortie : il a été remplacé par des astérisques.
warning-messages_expired = { $count } { $count ->
        [one] message a expiré sans être lu
       *[other] messages ont expiré sans être lus
    }, au-delà des limites de `[rooms]`.
warning-arguments_omitted = Ses arguments sont trop volumineux pour être affichés. `convoi export` les donne.
warning-long_line = Une ligne trouvée a été coupée à { $limit }.
warning-batch_cut = Seule une partie du lot est listée, les échecs d'abord. task_queue avec batch_id donne toutes les tâches.
warning-batch_forgotten = Certaines de ses tâches ne sont plus conservées, pas plus que leur sortie : { $count }.
place-last_good_config = Le fichier de configuration contient une erreur. { $cause } Avec sa dernière version correcte
warning-broken_edit = Le fichier de configuration contient une erreur : sa dernière version valide reste en vigueur. { $cause }
warning-http = HTTP n'est pas servi comme configuré. { $cause }
warning-idle_rules = Des règles du fichier de configuration ne s'appliquent à aucun serveur. { $cause }
warning-option_ignored = Convoi n'applique pas l'option { $option } de ssh_config.
warning-vault_unread = { $path } est chiffré par Ansible Vault et n'a pas été lu : aucune adresse, aucun compte ni aucune clé qu'il contient ne s'applique. Renseignez [inventory] vault_password.
warning-agent_not_forwarded = Le ForwardAgent de ssh_config ne s'applique pas. Pour prêter le ssh-agent aux commandes, l'opérateur met `forward_agent = true` pour ce serveur dans le fichier de configuration ; `false` fait taire ceci.
warning-not_resumed = { $path } a été renvoyé depuis le début, car { $side } ne sait pas reprendre au milieu d'un fichier.
warning-attributes = Les droits ou les dates n'ont pas pu être appliqués sur { $side }. Le contenu est correct.
warning-owner = { $path }, sur { $side }, n'a pas pu garder son propriétaire ou son groupe.
warning-not_atomic = { $side } ne sait pas remplacer un fichier de façon atomique : chaque fichier remplacé a manqué un instant.
warning-not_deleted = Des fichiers ont échoué : ce que delete aurait supprimé a donc été laissé.
warning-special_file = { $path }, sur { $side }, a été ignoré : c'est un périphérique, une socket ou un tube nommé.
warning-run_would_fail = En l'état, son exécution serait refusée. { $cause }
warning-searched_in_part = La sortie de certaines tâches n'est pas conservée en entier : seul ce qu'il en reste a été examiné.
warning-earlier_notices = Des avis antérieurs sont omis. Augmentez la limite pour les voir.
warning-filter_schedule = { $name } attend la planification « { $schedule } », qui n'existe pas.
warning-audit_unreadable = Des lignes de l'audit sont illisibles, et omises. Lancez `convoi audit verify`.
warning-config_unchecked = Le fichier de configuration n'a pas été vérifié, car ce jeton est limité à certains serveurs.
warning-nothing_there = { $path } n'existe pas sur { $side }. Vérifiez le chemin si vous attendiez des fichiers.
warning-link_not_picked_up = { $path }, sur { $side }, est un lien, et n'est pas relevé.
warning-pickup_cut = Un relevé prend les { $limit } fichiers les plus anciens. Le suivant prendra le reste.
warning-changed_since_pickup = { $path }, sur { $side }, a changé depuis sa livraison, et y reste donc. Un prochain relevé le prendra comme un nouveau fichier.
warning-changed = { $path } a changé pendant la copie, qui a recommencé. La copie contient la version la plus récente.
warning-growing = { $path } n'a cessé de grossir. La copie en contient le début ({ $size }).
warning-resent = La copie reprise de { $path } différait de sa source : elle a été renvoyée depuis le début.
warning-litter = Le fichier temporaire { $path } n'a pas pu être supprimé. { $cause }
warning-acl_unknown = Ni les listes de contrôle d'accès ni les attributs étendus ne sont lisibles sur { $side }. Si un fichier remplacé en avait, ils sont perdus.
warning-written_in_place = Le fichier a été sauvegardé puis écrit sur place, et non remplacé d'un coup : { $reason }.
unfit-hard_links = il a d'autres liens physiques
unfit-folder = ce compte ne peut pas créer de fichier dans son dossier
unfit-owner = un nouveau fichier n'aurait pas pu recevoir son propriétaire, son groupe et son mode
unfit-attributes = un nouveau fichier n'aurait pas pu recevoir sa liste de contrôle d'accès, ses attributs étendus ou son étiquette SELinux
unfit-acl_unknown = il a peut-être une liste de contrôle d'accès, illisible là-bas
unfit-rename = rien ne peut être renommé à sa place
warning-partly_written = { $path } était écrit sur place au moment de l'arrêt : une partie a pu en être lue ou relevée.
warning-written_again = { $path } a été réécrit depuis le début sur { $side } après une interruption. Une partie a pu en être lue ou relevée entre-temps.
warning-unverified_in_place = { $side } ne sait pas hacher un fichier, et in_place n'en relit aucun : verify a seulement vérifié que chaque écriture était acquittée.
warning-no_exit_status = Cet équipement ne donne pas de code de sortie. Convoi ne connaît que ses lignes d'erreur habituelles : lisez la sortie.
warning-inventory_stale = Les serveurs de [inventory] command sont ceux du { $at }. { $cause }
warning-inventory_missing = Les serveurs de [inventory] command manquent. { $cause }
warning-as_written = Au-delà de { $limit } serveurs, les hôtes d'Ansible sont affichés sans ce qu'ajoute ssh_config. Choisissez-en moins pour voir leurs vrais hôte, port et utilisateur.
warning-overwritten = Les listes de contrôle d'accès ne peuvent pas être lues sur { $side } : le fichier a été réécrit sur place, pour garder celle qu'il peut avoir.
warning-only_copy = { $path } a disparu à sa lecture. Sa seule copie est gardée sous { $copy }.
warning-unverified = { $path } a disparu à sa lecture : seule la taille de sa copie a pu être vérifiée.
warning-link_rewritten = { $side } a réécrit le lien { $path }, qui mène à { $target }.
warning-ignored = L'argument « { $name } » est sans effet dans cet appel et a été ignoré.
warning-list_cut = « { $name } » n'en liste que { $shown } sur { $total }.
warning-plan_cut = Seuls les { $limit } premiers chemins à copier et à supprimer sont listés. Les totaux sont complets.
warning-more_of_a_kind = Seuls { $limit } avertissements de chaque sorte sont listés, et il y en a eu d'autres.
warning-more_notes = La note de { $alias } contient d'autres avertissements ({ $count }), que donne server_note_get.
warning-more_to_retry = Plus de { $limit } tâches pouvaient être relancées. Rappelez l'outil pour les suivantes.
warning-retry_skips_stages = Les tâches des déploiements progressifs et des workflows, et celles qui en attendent d'autres, ont été laissées de côté. Relancez chacune, ou son lot, avec task_retry.
warning-password_dropped = Le mot de passe enregistré de { $alias } a été retiré, car son adresse a changé.
warning-local_sudo = sudo ne s'applique qu'aux serveurs. Les fichiers de cette machine sont utilisés avec les droits du démon.
warning-content_left_out = Le contenu de { $label } est omis à cause de sa taille. file_read le donne par morceaux.
warning-scrollback_cut = Des lignes plus anciennes du panneau sont omises : { $count }.
warning-tail_cut = Les { $count } dernières lignes dépassent { $limit } : seule leur fin est couverte. Lisez le reste avec offset.
warning-no_such_attempt = Cette tentative n'existe pas. Le nombre de tentatives de la tâche est { $count }.
warning-earlier_messages = Des messages plus anciens sont omis ({ $count }). Le curseur { $cursor } les donne tous.
warning-output_disk_full = Le disque qui porte les données de Convoi était plein : la suite de la sortie a été abandonnée.
warning-recovered_end = La file d'attente a été endommagée. La fin de cette tâche a été reconstituée d'après l'audit et ses fichiers de sortie ; ses horaires sont donc approximatifs.
warning-outline = La file endommagée a perdu la demande complète de cette tâche, qui ne peut donc pas être relancée.
warning-more_failures = La liste des échecs omet { $count } { $count ->
        [one] fichier
       *[other] fichiers
    }.
warning-replaced_by_folder = { $path }, sur { $side }, a été supprimé, car la source a un dossier de ce nom.

## Serveurs

server-saved = Serveur { $alias } enregistré. Il n'a pas été testé : fleet_status s'en charge.
server-removed = Serveur { $alias } supprimé.
server-trusted = { $alias } est désormais connu par la clé { $fingerprint }.
server-imported = Import terminé : { $servers } { $servers ->
        [one] serveur
       *[other] serveurs
    } et { $groups } { $groups ->
        [one] groupe
       *[other] groupes
    }.
blocklist-added = Les commandes qui correspondent à « { $pattern } » sont désormais refusées.
blocklist-removed = Le motif « { $pattern } » est retiré.
blocklist-absent = Le motif « { $pattern } » n'était pas dans la liste.
group-saved = Groupe { $name } enregistré, avec { $count } { $count ->
        [one] serveur
       *[other] serveurs
    }.
group-removed = Groupe { $name } supprimé.
fleet-summary = { $total } { $total ->
        [one] serveur examiné
       *[other] serveurs examinés
    }, dont { $problems } avec un problème.
fleet-disk = Le disque monté sur { $mount } est plein à { $percent } %.
fleet-memory = La mémoire est utilisée à { $percent } %.
fleet-load = La charge est de { $load }, pour { $cpus } { $cpus ->
        [one] processeur
       *[other] processeurs
    }.
## Salons et planifications

event-job = Tâche { $id } ({ $alias }) : { $state }
event-step = Tâche { $id } (étape « { $name } », { $alias }) : { $state }
event-batch = Lot { $id } : { $state }
event-forgotten = { $id } n'est plus en mémoire, au-delà de `[queue] keep`.
room-joined = Vous avez rejoint { $room }, qui compte { $count } { $count ->
        [one] membre
       *[other] membres
    }.
room-left = Vous avez quitté { $room }.
room-silent = Aucun message n'est arrivé à temps. Ceux qui arrivent entre-temps sont gardés : relancez l'appel.
room-waiting = En attente d'un message dans { $room }.
room-locked = { $room } est fermé.
room-opened = { $room } est ouvert.
schedule-next = Prochaine exécution : { $time }.
schedule-paused = En pause.
schedule-over = Aucune autre exécution n'est prévue.
schedule-removed = Planification { $name } supprimée. Les exécutions commencées continuent.
schedule-overlapped = Non lancée : l'exécution précédente, { $id }, n'était pas finie.
schedule-missed = { $count } { $count ->
        [one] exécution manquée
       *[other] exécutions manquées
    } à partir de cette heure, pendant que Convoi était arrêté ou sans base de données.
schedule-missed_many = Au moins { $count } exécutions manquées à partir de cette heure, pendant que Convoi était arrêté ou sans base de données.
schedule-refused = Non lancée. { $cause }
schedule-empty = { $count ->
        [one] 1 relevé n'a
       *[other] { $count } relevés n'ont
    } trouvé aucun nouveau fichier.
schedule-no_timeout = Une exécution n'a pas de délai.
schedule-timeout = Une exécution est arrêtée après { $limit }.
schedule-timeout_each = Chaque étape est arrêtée après { $limit }.
schedule-timeout_shortest = L'étape au délai le plus court est arrêtée après { $limit }.
search-complete = Trouvées : { $found }. Il ne reste aucune tâche à examiner.
search-full = Trouvées : { $found }, en remontant jusqu'à { $time }. Les tâches antérieures n'ont pas été examinées.
search-out_of_time = Trouvées : { $found }, en remontant jusqu'à { $time }, où le temps de cette page s'est épuisé. Les tâches antérieures n'ont pas été examinées.

job-prompting = Elle semble attendre une réponse sur { $alias } : lisez `prompt`, et répondez avec task_input.
warning-note = Note sur { $alias } : { $text }
warning-special_left_out = { $path } est un socket, un tube ou un périphérique, et a été laissé de côté.
warning-imported = Cette tâche a été importée de mcp-sftp-orchestrator.
attached-imported = un autre programme l'a exécutée
warning-import_defaults = Ces motifs par défaut couvrent plusieurs commandes, et ont été laissés de côté : { $patterns }. Dès qu'un serveur a une règle, un téléchargement passé à un shell demande une approbation.
warning-import_patterns = Un motif d'interdiction porte désormais sur un programme et ses arguments, casse comprise, et non plus sur tout texte. S'il visait des mots au sein d'une commande, comme du SQL, il faut le récrire.
file-binary = Le fichier n'est pas du texte ; son contenu est donc en base64.
file-lossy = Certains octets ne sont pas du { $encoding } et s'affichent �. Ne récrivez pas ce texte : utilisez file_edit, ou base64.
file-masked = Des étoiles masquent un secret. Modifiez ce fichier avec file_edit et old_string.
file-versions = Sources : { $total }. Versions différentes : { $count }. Illisibles : { $unread }.
file-folders = Identiques : { $same }. Modifiés : { $changed }. Seulement dans le premier : { $first }. Seulement dans le second : { $second }. Illisibles : { $unread }.
snapshot-plan = Rien n'a été modifié. À restaurer : { $count }. Déjà en place : { $same }. Passez dry_run à false et force à true pour le faire.
snapshot-restored = Restaurés : { $count }. Déjà en place : { $same }.
shell-running = La commande tourne encore. Appelez shell_exec avec une commande vide pour continuer d'attendre.
tmux-created = La session { $name } est ouverte.
tmux-typed = La commande a été tapée. On ne sait pas si elle réussit : tmux_read montre l'écran.
tmux-killed = La session { $name } est fermée.
tunnel-closed = Le tunnel { $name } est fermé.
record-saved = { $name } est enregistré.
record-removed = { $name } est supprimé.
note-none = Ce serveur n'a pas de note. server_note_set en écrit une.
key-present = La clé y est déjà.
key-would_add = La clé serait ajoutée. Passez dry_run à false pour le faire.
key-added = La clé a été ajoutée.

job-unrecorded = Ce que fait la tâche sur { $alias } ne peut pas être consigné, car { $path } n'est pas inscriptible ici. Ce sera recueilli une fois cela corrigé.
warning-after_rollback = Une étape prévue en cas d'échec s'est exécutée avant cette relance, qui ne refait pas les tâches déjà réussies. Si elle a défait leur travail, il reste défait : soumettez de nouveau le workflow.
warning-hard_links = Le fichier a { $count } { $count ->
        [one] autre lien physique, qui garde
       *[other] autres liens physiques, qui gardent
    } l'ancien contenu.
warning-import_closed = Le tunnel ou le port { $name } a été fermé après un import précédent, et reste fermé.
job-lock = En attente d'une autre exécution, qui détient le verrou du runbook.
job-at_step = À l'étape « { $step } ».
job-undoing = Annulation de l'étape « { $step } ».
job-undone = Ses étapes sont défaites.
job-answered = Approuvé.
blame-server = sur { $alias }. { $cause }
run-pending = Le runbook { $name } n'a pas encore commencé.
run-pending_lock = Le runbook { $name } n'a pas encore commencé. Il attend son tour parmi les exécutions qui ont le verrou « { $lock } ».
run-running = Le runbook { $name } est en cours. Serveurs en cours : { $running }.
run-awaiting_approval = Le runbook { $name } attend qu'une personne lance `convoi approve { $id }` ou `convoi deny { $id }`.
run-completed = Le runbook { $name } a réussi.
run-undone = Ce qu'avait laissé l'exécution { $id } de { $name } est défait.
run-undone_by = Le runbook { $name } n'a pas abouti. L'exécution { $id } s'est ensuite chargée de le défaire.
warning-left_to_undo = Des étapes ne sont pas défaites sur : { $names }. Annuler l'exécution avec `undo` les défait ; après une relance, ce n'est plus possible.
warning-retry_not_undone = Les étapes de l'exécution précédente n'ont pas été défaites sur : { $names }. Celle-ci part de cet état, et ne peut pas revenir plus loin en arrière.
warning-no_set_e = Dans ces étapes, une ligne qui échoue est ignorée, sauf la dernière : { $steps }. Commencez le script par `set -e`, ou par `set +e` si c'est voulu.
run-cancelled = Le runbook { $name } a été annulé.
run-failed = Le runbook { $name } a échoué. Premier échec : { $failure }
run-failed_see_error = Le runbook { $name } a échoué. `error` donne le premier échec.
run-undo_failed = Le runbook { $name } a échoué, et une annulation aussi : un serveur est resté à mi-chemin. Premier échec : { $failure }
warning-run_cut = `servers` en montre { $shown } sur { $total }, sans leurs étapes, ceux en difficulté d'abord. task_queue avec batch_id les donne tous.
warning-records_left_out = Ces serveurs sont écartés, car ils viennent de fiches qu'un agent peut modifier : { $aliases }.
notice-failed = Échec : { $what }
notice-recovered = Retour à la normale : { $what }
notice-approval = À approuver : { $what }
notice-missed = Exécution manquée : { $what }
notice-completed = Réussite : { $what }
notice-reminder = Rappel : { $what }
notice-test = Essai : { $what }
notice-of_schedule = planification { $name }
notice-of_runbook = runbook { $name }
notice-of_call = { $work }
notice-of_job = `{ $work }` sur { $alias }
notice-of_batch = un lot de { $count } { $count ->
        [one] tâche
       *[other] tâches
    }
notice-of_test = les avis de Convoi arrivent à cette destination.
notice-work = Tâche : { $work }
notice-failed_on = Échec sur { $aliases }{ $more ->
        [0] .
       *[other] , et sur { $more } de plus.
    }
notice-first_failure = Premier échec : { $failure }
notice-who = Demandé par { $who }.
notice-retry = Pour relancer : convoi retry { $id }
notice-status = Pour le détail : convoi status { $id }
notice-run_now = Pour la lancer maintenant : convoi schedules run { $name }
notice-dropped = Avis antérieurs jamais arrivés à cette destination : { $count }. Voir `convoi notify list` et `convoi jobs --status failed`.
destination-working = Avis en attente : { $count }.
destination-failing = En échec. Avis en attente : { $count }. Prochain essai : { $time }.
destination-removed = N'est plus dans le fichier de configuration. Avis attendant son retour : { $count }.
destination-lost = Abandonnés faute de place, ou rejetés : { $count }.
destination-tried = { $name } a accepté un avis d'essai.
